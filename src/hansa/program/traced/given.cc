#include "hansa/program/traced/given.h"

#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/data/remote_clients.h"
#include "hansa/program/outputs.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/training.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

/// The table without those of its entries.
Setting without(const Setting& table, std::initializer_list<std::string_view> names) {
  Setting::Table entries = table.entries();
  std::erase_if(entries,
                [&](const auto& entry) { return std::ranges::count(names, entry.first) > 0; });
  return {table.key(), table.origin(), std::move(entries)};
}

void set(Setting& top, const std::string& key, const Setting& value) {
  top.assign(key, value.origin(),
             [&](const std::string& spelling) { return copy_as(spelling, value); });
}

void set_text(Setting& top, const std::string& key, const std::string& text, const char* source) {
  set(top, key, Setting(key, {source, {}}, text));
}

void remove(Setting& top, const char* table, std::initializer_list<std::string_view> names) {
  if (top.find(table) != nullptr) set(top, table, without(top[table], names));
}

Setting with_given(const Setting& settings, const Given& given) {
  Setting top = copy_as("", settings);
  if (given.data) set(top, "data", given.data->table.value());
  if (!given.model.empty()) {
    remove(top, "model", {"layers", "loss"});
    set_text(top, "model.path", given.model, "the model");
  }
  if (given.tracers.algorithm || given.tracers.aggregator) remove(top, "train", {"program"});
  if (given.chooses_cohorts) {
    for (const char* key : {"sampling", "clients_per_round"}) {
      const Setting* setting = top.find("train") != nullptr ? top["train"].find(key) : nullptr;
      if (setting != nullptr && to_toml(*setting) != R"("chosen")")
        setting->fail("a function chooses the cohorts; remove this key");
    }
    set_text(top, "train.sampling", "chosen", "cohort");
  }
  return top;
}

/// The coordinator's own examples are public, and the sites take the place of its clients.
DataSettings with_sites(const Setting& top, const Given& given) {
  const Setting& sites = top["sites"];
  std::vector<std::string> names;
  for (const Setting& name : sites["names"].items()) names.push_back(name.text());
  const bool has_data = top.find("data") != nullptr;
  DataSettings data = given.data ? *given.data
                      : has_data ? read_data_settings(top["data"])
                                 : DataSettings();
  const fs::path encoding = has_data ? fs::path() : sites["encoding"].path();
  data.read = [=, read = data.read](DataRequest request) {
    request.is_private = false;
    data::Federation federation =
        has_data ? read(request) : data::Federation{.encoding = read_encoding(encoding)};
    federation.classes = federation.encoding.classes;
    federation.train = std::make_shared<data::internal::RemoteClients>(
        names, federation.encoding.batch_type(), "");
    return federation;
  };
  return data;
}

}  // namespace

Experiment read_experiment(const Setting& top, const Given& given) {
  return read_experiment(with_given(top, given), given.data, given.tracers);
}

std::string prepare_for_sites(const Setting& settings, const Given& given, const fs::path& folder) {
  const Setting top = with_given(settings, given);
  const Experiment experiment = read_experiment(top, with_sites(top, given), given.tracers);
  Setting moved = copy_as("", top);
  for (const Setting& path : paths_in(top)) set(moved, path.key(), path.resolved());
  if (given.tracers.algorithm || given.tracers.aggregator) {
    const Training training(experiment, 1);
    write_atomically(folder / layout::kTracedProgram, experiment.train.tracing->bytes());
    set_text(moved, "train.program", folder / layout::kTracedProgram, "");
  }
  return to_toml_file(moved);
}

Setting read_experiment_settings(const fs::path& path, const std::vector<std::string>& overrides) {
  if (!fs::is_directory(path)) return read_settings(path, overrides);
  for (const fs::path& folder : {path / layout::kUnfinished, path / layout::kFinishing, path}) {
    if (fs::exists(folder / layout::kExperiment) && fs::exists(folder / layout::kRecord))
      return read_settings(folder / layout::kExperiment, overrides);
  }
  throw ValueError("{}: expected an experiment's file, or a folder with a run in it",
                   path.string());
}

Setting read_settings_to_serve(const fs::path& path, const std::vector<std::string>& overrides) {
  if (!fs::is_directory(path)) return read_settings(path, overrides);
  Setting top = read_experiment_settings(path, {});
  if (top.find("sites") == nullptr) {
    // A coordinator has defaults of its own, and a simulation's clients are not its public sample.
    const fs::path encoding = top["rounds"].origin().folder / layout::kEncoding;
    top = without(top, {"checkpoint", "data"});
    remove(top, "output", {"label_distribution"});
    if (std::ranges::none_of(overrides,
                             [](const std::string& text) { return text.starts_with("data"); }))
      set_text(top, "sites.encoding", encoding, "the run");
  }
  for (const std::string& assignment : overrides) apply_override(top, assignment);
  return top;
}

bool names_kept_file(const Setting& path) {
  return path.key() == "train.program" ||
         (path.key() == "model.path" && path.path().filename() == layout::kTracedModel);
}

std::vector<KeptFile> kept_files(const Experiment& experiment) {
  std::vector<KeptFile> files;
  if (experiment.model.file) {
    if (const Setting& path = experiment.settings["model"]["path"]; names_kept_file(path)) {
      files.push_back({"model.path", layout::kTracedModel,
                       read_small_file(path.path(), limits::kMessageBytes)});
    }
  }
  if (const std::shared_ptr<Tracing>& tracing = experiment.train.tracing) {
    tracing->check_fits();
    files.push_back({"train.program", layout::kTracedProgram, tracing->bytes()});
  }
  return files;
}

Setting resolve(const Experiment& experiment, const std::vector<KeptFile>& kept) {
  Setting resolved = without(experiment.settings.resolved(), {"sweep"});
  // A caller in C++ may have changed them.
  apply_override(resolved, fmt::format("seed={}", experiment.seed));
  apply_override(resolved, fmt::format("rounds={}", experiment.rounds));
  for (const KeptFile& file : kept) set_text(resolved, file.key, file.name, "");
  return resolved;
}

}  // namespace hansa::program
