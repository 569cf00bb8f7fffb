// An experiment whose data, model, algorithm or aggregator are objects, as Python gives them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/experiment.h"
#include "hansa/program/traced/tracing.h"

namespace hansa::program {

/// Each takes the place of the keys that would say the same.
struct Given {
  std::optional<DataSettings> data;
  /// A model file that is named `layout::kTracedModel`. The run keeps a copy.
  std::filesystem::path model;
  Tracers tracers;
  /// Whether the run's options will have `choose_cohort`.
  bool chooses_cohorts = false;
};

Experiment read_experiment(const Setting& top, const Given& given);

/// For a run at these sites, in another process: the text of an experiment file that needs no
/// objects, once the files that it names are in its folder. It writes the program there.
std::string prepare_for_sites(const Setting& top, const Given& given,
                              const std::filesystem::path& folder);

/// As `read_settings`. Of a run's folder, those of its unfinished run, or else of its finished one.
Setting read_experiment_settings(const std::filesystem::path& path,
                                 const std::vector<std::string>& overrides);
/// The same. Of a simulated run, with its encoding in place of its data, unless an override gives
/// data.
Setting read_settings_to_serve(const std::filesystem::path& path,
                               const std::vector<std::string>& overrides);

/// Internal. What a run's folder keeps so that the command line can do without Python.
struct KeptFile {
  /// The setting that names it.
  const char* key;
  const char* name;
  std::string bytes;
};
/// Call it once the experiment's algorithm has been made.
std::vector<KeptFile> kept_files(const Experiment& experiment);
/// Whether the setting names one, which the run reads whole before it touches its folder.
bool names_kept_file(const Setting& path);

/// Internal. The settings as they have been read, with their defaults and absolute paths, but with
/// `kept` beside the file.
Setting resolve(const Experiment& experiment, const std::vector<KeptFile>& kept);

}  // namespace hansa::program
