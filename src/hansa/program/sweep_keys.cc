#include "hansa/program/sweep_keys.h"

#include <algorithm>

#include "hansa/learning/baselines.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/training.h"

namespace hansa::program {
namespace {

constexpr std::string_view kTrain = "train.";
constexpr std::string_view kArguments = "train.arguments.";

bool has(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

bool is_key_of_a_builtin(std::string_view name) {
  return std::ranges::any_of(algorithm_defs(),
                             [&](const AlgorithmDef& def) { return has(def.keys, name); });
}

bool refuses_local_tensors(const std::string& name) {
  return std::ranges::any_of(algorithm::baseline_defs(), [&](const algorithm::BaselineDef& def) {
    return def.declaration.name == name && !def.make(def.declaration.complete({})).allows_local;
  });
}

bool is_idle(const Setting& setting, const AlgorithmDef& def) {
  if (setting.key().starts_with(kArguments)) return true;
  const std::string name = setting.key().substr(kTrain.size());
  if (is_key_of_a_builtin(name)) return !has(def.keys, name);
  if (name == "local" && refuses_local_tensors(def.name)) return true;
  // That is the rule of each that has its own.
  const bool is_uniform = name == "weighting" && to_toml(setting) == R"("uniform")";
  return has(idle_keys(def.traits), name) || (has(def.idle_keys, name) && !is_uniform);
}

bool is_idle(const Setting& setting, const Sweep::OwnAlgorithm& own) {
  const std::string& key = setting.key();
  if (!key.starts_with(kArguments)) return is_key_of_a_builtin(key.substr(kTrain.size()));
  return !own.takes_argument(key.substr(kArguments.size()));
}

Setting without_keys(const Setting& table, const std::vector<std::string>& keys) {
  Setting::Table kept;
  for (const auto& [name, entry] : table.entries()) {
    if (has(keys, entry.key())) continue;
    if (entry.key() != "train.arguments" || !entry.is_table()) {
      kept.emplace_back(name, entry);
    } else if (const Setting rest = without_keys(entry, keys); !rest.entries().empty()) {
      kept.emplace_back(name, rest);
    }
  }
  return {table.key(), table.origin(), std::move(kept)};
}

/// Ends a run's set-up once its algorithm is traced. It is no `Error`, so that nothing adds to it.
struct Probed {
  std::vector<std::string> keys;
};

}  // namespace

std::vector<Setting> train_keys(const Setting& top) {
  std::vector<Setting> keys;
  for (const auto& [name, entry] : top["train"].entries()) {
    if (name != "arguments" || !entry.is_table()) {
      keys.push_back(entry);
    } else {
      for (const auto& argument : entry.entries()) keys.push_back(argument.second);
    }
  }
  return keys;
}

const Sweep::OwnAlgorithm* SweptAlgorithms::own_in(const Setting& top) const {
  if (sweep_.algorithms.empty()) return nullptr;
  const auto found = sweep_.algorithms.find(top["train"]["algorithm"].text());
  return found == sweep_.algorithms.end() ? nullptr : &found->second;
}

std::vector<std::string> SweptAlgorithms::idle_in(const Setting& top) {
  const Sweep::OwnAlgorithm* own = own_in(top);
  const std::vector<AlgorithmDef>& defs = algorithm_defs();
  const auto def = std::ranges::find(defs, top["train"]["algorithm"].text(), &AlgorithmDef::name);
  // The run itself refuses a name that is unknown.
  if (own == nullptr && def == defs.end()) return {};
  std::vector<std::string> idle;
  for (const Setting& setting : train_keys(top)) {
    if (own != nullptr ? is_idle(setting, *own) : is_idle(setting, *def))
      idle.push_back(setting.key());
  }
  if (own == nullptr) return idle;
  for (const std::string& name : option_keys()) {
    const Setting* setting = top["train"].find(name);
    if (setting != nullptr && !has(options_of(top, idle), name)) idle.push_back(setting->key());
  }
  return idle;
}

const std::vector<std::string>& SweptAlgorithms::options_of(const Setting& top,
                                                            const std::vector<std::string>& idle) {
  const Setting* arguments = top["train"].find("arguments");
  const std::string name =
      top["train"]["algorithm"].text() + (arguments != nullptr ? to_toml(*arguments) : "");
  if (options_.contains(name)) return options_.at(name);
  Sweep probe = sweep_;
  auto& trace = probe.algorithms.at(top["train"]["algorithm"].text()).trace;
  trace = [whole = trace](const Tracers::Request& request) -> Tracers::Result {
    const Tracers::Result traced = whole(request);
    // What an eager one takes shows only in its first round, which refuses the rest.
    throw Probed{traced.eager ? option_keys() : traced.keys};
  };
  try {
    const Training training(SweptAlgorithms(probe).read(top, idle), 1);
  } catch (const Probed& probed) {
    options_[name] = probed.keys;
  }
  return options_.at(name);
}

Experiment SweptAlgorithms::read(const Setting& top, const std::vector<std::string>& idle) const {
  Setting own_top = copy_as("", top);
  if (!idle.empty()) set_setting(own_top, "train", without_keys(top["train"], idle));
  Given given = sweep_.given;
  if (const Sweep::OwnAlgorithm* own = own_in(top)) {
    given.tracers.algorithm = own->trace;
    remove_from(own_top, "train", {"algorithm"});
  }
  return read_experiment(own_top, given);
}

}  // namespace hansa::program
