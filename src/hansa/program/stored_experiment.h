// Internal. An experiment as a run's folder keeps it: resolved.toml, and the files beside it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hansa/formats/asset.h"
#include "hansa/program/experiment.h"

namespace hansa::program {

/// As `read_settings`. Of a run's folder, those of its unfinished run, or else of its finished one.
Setting read_experiment_settings(const std::filesystem::path& path,
                                 const std::vector<std::string>& overrides);
/// The same. Of a simulated run, with its encoding in place of its data, unless an override gives
/// data.
Setting read_settings_to_serve(const std::filesystem::path& path,
                               const std::vector<std::string>& overrides);

/// What a run's folder keeps so that the command line can do without Python.
struct KeptFile {
  /// The setting that names it.
  const char* key;
  const char* name;
  std::string bytes;
};
/// Call it once the experiment's algorithm has been made.
std::vector<KeptFile> kept_files(const Experiment& experiment);
/// Those that these files refer to.
Assets kept_assets(const Experiment& experiment);
/// Whether the setting names one, which the run reads whole before it touches its folder.
bool names_kept_file(const Setting& path);

/// The settings as they have been read, with their defaults and absolute paths, but with
/// `kept` beside the file.
Setting resolve(const Experiment& experiment, const std::vector<KeptFile>& kept);

}  // namespace hansa::program
