#include "hansa/program/outputs.h"

#include <algorithm>

#include "hansa/data/format_defs.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/run/run_files.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

void add_paths(const Setting& setting, std::vector<Setting>& paths) {
  if (setting.is_table()) {
    for (const auto& entry : setting.entries()) add_paths(entry.second, paths);
  } else if (setting.is_path()) {
    paths.push_back(setting);
  }
}

/// With its links followed, as writing to it would.
fs::path real_path(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

bool is_inside(const fs::path& path, const fs::path& folder) {
  for (fs::path at = real_path(path); at.has_relative_path();) {
    at = at.parent_path();
    if (is_same_file(at, folder)) return true;
  }
  return false;
}

bool holds_runs(const fs::path& folder) {
  return std::ranges::any_of(std::array{layout::kRecord, layout::kSweep, layout::kUnfinished},
                             [&](const char* name) { return fs::exists(folder / name); });
}

/// Whether a run in `folder` writes or moves what is at that path.
bool is_runs_own(const fs::path& path, const fs::path& folder) {
  const fs::path real = real_path(path);
  const std::string name = real.filename();
  return (is_same_file(real.parent_path(), folder) &&
          (is_run_file_name(name) || name == layout::kUnfinishedMetrics ||
           name == layout::kSweep)) ||
         is_inside(real, folder / layout::kUnfinished) ||
         std::ranges::any_of(list_run_files(folder),
                             [&](const fs::path& own) { return is_same_file(folder / own, real); });
}

}  // namespace

bool is_same_file(const fs::path& first, const fs::path& second) {
  std::error_code absent;
  return fs::equivalent(first, second, absent);
}

std::vector<Setting> paths_in(const Setting& settings) {
  std::vector<Setting> paths;
  add_paths(settings, paths);
  return paths;
}

void check_output(const fs::path& file, const std::vector<fs::path>& inputs,
                  const std::optional<layout::Derived>& kind) {
  const bool exists = fs::is_regular_file(file);
  // A pipe or a device keeps nothing.
  if (!exists && fs::exists(file)) return;
  const bool holds_other = exists && !fs::is_empty(file) && !(kind && is_derived(file, *kind));
  for (const fs::path& input : inputs) {
    if (is_same_file(file, input) || (holds_other && kind && is_inside(file, input))) {
      throw FileError("{}: this command reads {}, and will not write over it; choose another name",
                      file.string(), input.string());
    }
  }
  const fs::path folder = real_path(file).parent_path();
  for (const fs::path& run : {folder, folder.parent_path()}) {
    if (holds_runs(run) && is_runs_own(file, run))
      throw FileError("{}: this is a run's own file; choose another name", file.string());
  }
  if (holds_other && holds_runs(folder)) {
    throw FileError(
        "{}: this file is in a run's folder, and is not from this command; remove it, or choose "
        "another name",
        file.string());
  }
  if (holds_other && kind && file.extension() != fs::path(kind->name).extension()) {
    throw FileError(
        "{}: this file is not from this command, which writes {}; remove it, or choose another "
        "name",
        file.string(), fs::path(kind->name).extension().string());
  }
}

void check_output(const fs::path& folder, const layout::Derived& file) {
  const fs::path path = folder / file.name;
  if (!fs::exists(path) || is_derived(path, file)) return;
  throw FileError("{}: Hansa did not write this, and will not replace it; move it, or use --out",
                  path.string());
}

void check_run_spares_inputs(const Experiment& experiment, const fs::path& folder) {
  if (!fs::is_directory(folder)) return;
  for (const Setting& key : paths_in(experiment.settings)) {
    if (names_kept_file(key)) continue;
    const bool is_data = key.key() == "data.path" || key.key() == "data.test_path";
    const bool reads_results =
        !is_data || data::internal::def_of(experiment.data.source.format).reads_results;
    if (is_runs_own(key.path(), folder) || (reads_results && is_same_file(key.path(), folder))) {
      key.fail(fmt::format("a run in {} would write over this; choose another folder with --out",
                           folder.string()));
    }
  }
}

}  // namespace hansa::program
