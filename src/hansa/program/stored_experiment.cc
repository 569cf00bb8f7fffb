#include "hansa/program/stored_experiment.h"

#include <algorithm>

#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/program/plain/settings.h"
#include "hansa/program/settings/python_data.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/traced/tracing.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

}  // namespace

Setting read_experiment_settings(const fs::path& path, const std::vector<std::string>& overrides) {
  if (!fs::is_directory(path)) return read_settings(path, overrides);
  for (const fs::path& folder : {path / layout::kUnfinished, path / layout::kFinishing, path}) {
    if (fs::exists(folder / layout::kExperiment) && fs::exists(folder / layout::kRecord)) {
      // The folder is what was named, so a run that goes on in it spares no file as its input.
      const Setting top = read_settings(folder / layout::kExperiment, overrides);
      return {"", {path, folder}, top.entries()};
    }
  }
  throw ValueError("{}: expected an experiment's file, or a folder with a run in it",
                   path.string());
}

Setting read_settings_to_serve(const fs::path& path, const std::vector<std::string>& overrides) {
  if (!fs::is_directory(path)) return read_settings(path, overrides);
  Setting top = read_experiment_settings(path, {});
  const fs::path encoding = top["rounds"].origin().folder / layout::kEncoding;
  if (const Setting* format = find_in(top, "data", "format");
      top.find("sites") != nullptr && format != nullptr && format->text() == kPythonFormat) {
    // `hansa.serve` keeps no examples unless it is asked to.
    const Setting* file = find_in(top, "data", "path");
    if (file == nullptr || !fs::exists(file->path())) {
      top = without(top, {"data"});
      set_text(top, "sites.encoding", encoding, "the run");
    }
  } else if (top.find("sites") == nullptr) {
    // A coordinator has defaults of its own, and a simulation's clients are not its public sample.
    top = without(top, {"checkpoint", "data"});
    remove_from(top, "output", {"label_distribution"});
    if (!has_plain_clients(top.find("train")) &&
        std::ranges::none_of(overrides,
                             [](const std::string& text) { return text.starts_with("data"); }))
      set_text(top, "sites.encoding", encoding, "the run");
  }
  for (const std::string& assignment : overrides) apply_override(top, assignment);
  return top;
}

bool names_kept_file(const Setting& path) {
  return path.key() == "train.program" ||
         (path.key() == "sites.encoding" && path.path().filename() == layout::kEncoding) ||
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
  const Setting* encoding = find_in(experiment.settings, "sites", "encoding");
  if (experiment.remote && encoding != nullptr && names_kept_file(*encoding))
    files.push_back(
        {"sites.encoding", layout::kEncoding, to_json(read_encoding(encoding->path()))});
  if (const std::shared_ptr<Tracing>& tracing = experiment.train.tracing) {
    tracing->check_fits();
    files.push_back({"train.program", layout::kTracedProgram, tracing->bytes()});
  }
  return files;
}

Assets kept_assets(const Experiment& experiment) {
  const std::shared_ptr<Tracing>& tracing = experiment.train.tracing;
  Assets assets = tracing ? tracing->assets() : Assets();
  const std::optional<ModelFile>& file = experiment.model.file;
  // With all of the model's, the run's file can be a link to the model's.
  if (file && (!assets.empty() || names_kept_file(experiment.settings["model"]["path"])))
    assets.insert(file->assets.begin(), file->assets.end());
  return assets;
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
