#include "hansa/sites/policy.h"

#include "hansa/base/suggest.h"
#include "hansa/base/system.h"
#include "hansa/graph/census.h"
#include "hansa/ops/builtin.h"
#include "hansa/privacy/limits.h"
#include "hansa/rpc/masks.h"
#include "hansa/sites/digest.h"
#include "hansa/sites/serve_settings.h"

namespace hansa::sites {
namespace {

using program::Setting;
using enum Policy::Results;

Names read_ops(const Setting& list) {
  Names ops;
  for (const Setting& item : list.items()) {
    if (builtin_ops().find(item.text()) == nullptr) {
      item.fail(fmt::format("the native engine has no op {:?}{}", item.text(),
                            suggest(item.text(), builtin_ops().names())));
    }
    ops.insert(item.text());
  }
  return ops;
}

std::optional<Names> read_programs(const Setting& list) {
  if (!list.is_array()) {
    if (std::holds_alternative<std::string>(list.content()) && list.text() == "any")
      return std::nullopt;
    list.fail("expected a list of hashes, or \"any\"");
  }
  Names hashes;
  for (const Setting& item : list.items()) {
    const std::string& text = item.text();
    hashes.insert(with_context([&] { return item.place(); }, [&] { return read_hash(text); }));
  }
  return hashes;
}

void read_results(const Setting& table, Policy& policy) {
  policy.results = static_cast<Policy::Results>(
      table.get("results", "secure").choice({"any", "secure", "noised", "secure_or_noised"}));
  const Setting* fewest = table.find("fewest_sites");
  constexpr auto kFewest = int64_t{rpc::kFewestMaskedSites};
  policy.fewest_sites = fewest == nullptr ? kFewest : fewest->integer(kFewest, kMostSites);
  const auto refuse = [&](const char* key, const char* results) {
    if (const Setting* idle = table.find(key))
      idle->fail(fmt::format("it has no effect unless `results` is \"{}\" or \"secure_or_noised\"",
                             results));
  };
  if (policy.results == kAny || policy.results == kNoised) refuse("fewest_sites", "secure");
  if (policy.results == kAny || policy.results == kSecure) {
    refuse("noise_multiplier", "noised");
    refuse("noised_results", "noised");
    return;
  }
  policy.noise_multiplier = read_number(table["noise_multiplier"], 1e-6, limits::kNoiseMultiplier);
  if (const Setting* most = table.find("noised_results")) policy.noised_results = most->integer(0);
}

void add_ops(const compiler::StagedProgram& program, const compiler::Routine& routine, Names& ops) {
  for (const compiler::Operation& operation : routine.code) {
    if (operation.body) add_ops(program, *operation.body, ops);
    if (operation.kind != compiler::Operation::Kind::kCall) continue;
    const Graph& graph = program.programs[operation.index]->graph();
    for (const auto& [op, count] : count_ops(graph)) {
      // A function's body is counted. One that takes an op's name is not taken at its word.
      if (graph.library().find(op) == nullptr || builtin_ops().find(op) != nullptr) ops.insert(op);
    }
  }
}

}  // namespace

Policy read_policy(const Setting& table) {
  table.allow_keys({"ops", "programs", "megabytes", "asset_megabytes", "seconds", "results",
                    "fewest_sites", "noise_multiplier", "noised_results", "delta"});
  const int64_t machine_megabytes = machine_memory().value_or(MachineMemory()).physical >> 20;
  Policy policy{.memory_bytes = table.get("megabytes", machine_megabytes / 2).integer(1, 1 << 30)
                                << 20,
                .seconds = read_seconds(table.get("seconds", 3600))};
  policy.asset_bytes =
      table.get("asset_megabytes", 2 * (policy.memory_bytes >> 20)).integer(0, int64_t{1} << 31)
      << 20;
  if (const Setting* ops = table.find("ops")) policy.ops = read_ops(*ops);
  policy.programs = read_programs(table.get("programs", Setting::Array()));
  policy.delta = read_number(table.get("delta", 1e-5), 1e-100, 0.5);
  read_results(table, policy);
  return policy;
}

Protection protection_of(const wire::Task& task) {
  return {.masked = !task.roster().empty(), .noised = task.has_noise()};
}

void Policy::check_protection(const wire::Task& task, int64_t noised_so_far) const {
  const wire::Noise& noise = task.noise();
  if (task.has_noise() &&
      !(noise.clip_norm() >= limits::kLeastClipNorm && noise.clip_norm() <= limits::kClipNorm &&
        noise.multiplier() >= 0 && noise.multiplier() <= limits::kNoiseMultiplier)) {
    throw ValueError("the clip {} or the noise multiplier {} is out of range", noise.clip_norm(),
                     noise.multiplier());
  }
  if (results == kAny) return;
  std::vector<std::string> faults;
  if (results != kNoised) {
    if (task.roster_size() >= fewest_sites) return;
    faults.push_back(
        fmt::format("a secure sum of at least {} sites, but the task has {}", fewest_sites,
                    task.roster().empty() ? "none" : std::to_string(task.roster_size())));
  }
  if (results != kSecure) {
    if (!task.has_noise() || noise.multiplier() < noise_multiplier) {
      faults.push_back(fmt::format(
          "noise with a multiplier of at least {}, but the task has {}", noise_multiplier,
          task.has_noise() ? fmt::format("{}", noise.multiplier()) : "none"));
    } else if (noised_results && noised_so_far >= *noised_results) {
      faults.push_back(
          fmt::format("at most {} noised results, and it has sent those", *noised_results));
    } else {
      return;
    }
  }
  const bool is_plain = !protection_of(task).any();
  throw ValueError("the site's policy asks for {}{}", join(faults, "; or for "),
                   is_plain ? "; to let the coordinator see its own results, the site must set "
                              "policy.results = \"any\""
                            : "");
}

void Policy::check_ops(const Names& used) const {
  if (!ops) return;
  Names refused = used;
  std::erase_if(refused, [&](const std::string& op) { return ops->contains(op); });
  if (!refused.empty())
    throw ValueError("the site's policy does not allow these ops: {}", join(refused));
}

Names client_ops(const compiler::StagedProgram& program) {
  Names ops;
  for (const compiler::Stage& stage : program.stages) add_ops(program, stage.client, ops);
  return ops;
}

}  // namespace hansa::sites
