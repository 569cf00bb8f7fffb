// An experiment whose data, model, algorithm or aggregator are objects, as Python gives them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hansa/program/experiment.h"
#include "hansa/program/traced/tracing.h"

namespace hansa::program {

/// Each takes the place of the keys that would say the same.
struct Given {
  std::optional<DataSettings> data;
  /// If set, it holds `data`, as `save_python_data` writes it.
  std::filesystem::path data_file;
  /// A model file that is named `layout::kTracedModel`. The run keeps a copy.
  std::filesystem::path model;
  Tracers tracers;
  /// Whether the run's options will have `choose_cohort`.
  bool chooses_cohorts = false;
};

Experiment read_experiment(const Setting& top, const Given& given);

/// Internal. Throws a `ValueError` if an object takes the place of the setting at `key`, which the
/// user has set on purpose: in an override, or as a sweep's axis.
void check_not_replaced(const std::string& key, const Setting& setting, const Given& given);

/// Internal. For a run at sites, in another process: the text of an experiment file that needs no
/// objects. It writes the program in `folder`.
std::string prepare_for_sites(const Setting& top, const Given& given,
                              const std::filesystem::path& folder);

}  // namespace hansa::program
