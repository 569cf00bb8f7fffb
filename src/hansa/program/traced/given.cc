#include "hansa/program/traced/given.h"

#include "hansa/base/file.h"
#include "hansa/program/asset_places.h"
#include "hansa/program/outputs.h"
#include "hansa/program/settings/python_data.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/site_clients.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/program/training.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

bool is_validation_key(std::string_view key) {
  return key == "data.validation_clients" || key == "data.validation_fraction";
}

/// A table that names a format or layers is whole, and the object takes its place. Keys without
/// such a table, or from overrides, were meant for the object.
void check_keys(const Setting& top, const char* name, const char* whole, const Given& given) {
  if (top.find(name) == nullptr) return;
  const Setting* mark = top[name].find(whole);
  const auto file_of = [](const Setting& setting) {
    return setting.origin().source.substr(0, setting.origin().source.rfind(':'));
  };
  for (const auto& [key, entry] : top[name].entries()) {
    if (mark == nullptr || file_of(entry) != file_of(*mark))
      check_not_replaced(entry.key(), entry, given);
  }
}

void put_data(Setting& top, const Given& given) {
  check_keys(top, "data", "format", given);
  const Setting old = top.find("data") != nullptr ? top["data"] : Setting();
  if (given.data_file.empty()) {
    set_setting(top, "data", given.data->table.value());
  } else {
    top = without(top, {"data"});
    set_text(top, "data.format", kPythonFormat, "data");
    set_text(top, "data.path", given.data_file, "save_data");
  }
  for (const auto& [name, entry] : old.entries()) {
    if (!is_validation_key(entry.key())) continue;
    if (top["data"]["format"].text() != kPythonFormat)
      entry.fail("give this key to hansa.data.load, which made the data");
    set_setting(top, entry.key(), entry);
  }
}

/// A stored program goes, but none of its parts may go unasked.
void put_tracers(Setting& top, const Tracers& tracers) {
  const Setting* stored = find_in(top, "train", "program");
  if (stored == nullptr || (!tracers.algorithm && !tracers.aggregator)) return;
  const bool has_process = Tracing::of(top["train"], {})->has_process();
  if (has_process ? !tracers.algorithm : !tracers.aggregator) {
    stored->fail(fmt::format("the run's {0} cannot be traced anew from its file; give {0}= too",
                             has_process ? "algorithm" : "aggregator"));
  }
  remove_from(top, "train", {"program"});
}

Setting with_given(const Setting& settings, const Given& given) {
  Setting top = copy_as("", settings);
  if (given.data) put_data(top, given);
  if (!given.model.empty()) {
    check_keys(top, "model", find_in(top, "model", "path") != nullptr ? "path" : "layers", given);
    remove_from(top, "model", {"layers", "loss", "huber_delta"});
    set_text(top, "model.path", given.model, "the model");
  }
  put_tracers(top, given.tracers);
  if (given.chooses_cohorts) {
    for (const char* key : {"sampling", "clients_per_round"}) {
      const Setting* setting = find_in(top, "train", key);
      if (setting != nullptr && to_toml(*setting) != R"("chosen")")
        setting->fail("a function chooses the cohorts; remove this key");
    }
    set_text(top, "train.sampling", "chosen", "cohort");
  }
  return top;
}

}  // namespace

void check_not_replaced(const std::string& key, const Setting& setting, const Given& given) {
  if (given.data && (key == "data" || key.starts_with("data.")) && !is_validation_key(key)) {
    setting.fail(
        "data= takes the place of this key; remove it, or give it to hansa.data.load or "
        "from_table");
  }
  if (!given.model.empty() && (key == "model" || key.starts_with("model.")) &&
      key != kInitialWeights)
    setting.fail("model= takes the place of this key; remove it");
}

Experiment read_experiment(const Setting& settings, const Given& given) {
  const Setting top = with_given(settings, given);
  std::optional<DataSettings> data = given.data;
  if (data && top["data"]["format"].text() == kPythonFormat) {
    if (!given.data_file.empty()) top["data"]["path"].path();
    data = with_validation(*data, top["data"]);
  }
  return read_experiment(top, data, given.tracers);
}

std::string prepare_for_sites(const Setting& settings, const Given& given,
                              const std::filesystem::path& folder) {
  const Setting top = with_given(settings, given);
  std::vector<std::string> names;
  for (const Setting& name : top["sites"]["names"].items()) names.push_back(name.text());
  const Experiment experiment = read_experiment(
      top, with_sites(top, names, [](const data::Encoding&) { return ""; }), given.tracers);
  Setting moved = copy_as("", top);
  for (const Setting& path : paths_in(top)) set_setting(moved, path.key(), path.resolved());
  if (given.tracers.algorithm || given.tracers.aggregator) {
    const Training training(experiment, 1);
    keep_assets_of_run(folder, folder, kept_assets(experiment));
    write_atomically(folder / layout::kTracedProgram, experiment.train.tracing->bytes());
    set_text(moved, "train.program", folder / layout::kTracedProgram, "");
  }
  return to_toml_file(moved);
}

}  // namespace hansa::program
