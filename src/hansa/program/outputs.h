// Internal. Checks, before any work, that what a command writes will destroy nothing.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "hansa/program/experiment.h"
#include "hansa/run/layout.h"

namespace hansa::program {

/// The settings that have been read as paths.
std::vector<Setting> paths_in(const Setting& settings);

/// For a file that the user named. Throws a `FileError` if it is one of `inputs`, under any name,
/// or, with `kind`, is in a folder among them. In the folder of a run or a sweep, it must be none
/// of the run's own files either, and must not exist. With `kind`, an earlier output of that kind
/// may be replaced in any folder, and no file with another kind's ending may.
void check_output(const std::filesystem::path& file,
                  const std::vector<std::filesystem::path>& inputs,
                  const std::optional<layout::Derived>& kind = std::nullopt);

/// For a file that Hansa named. Throws a `FileError` if the folder has another's under that name.
void check_output(const std::filesystem::path& folder, const layout::Derived& file);

/// Throws a `ValueError` if a run in `folder` would move or change what the experiment reads.
void check_run_spares_inputs(const Experiment& experiment, const std::filesystem::path& folder);

/// Whether both exist, and are one file or folder.
bool is_same_file(const std::filesystem::path& first, const std::filesystem::path& second);

}  // namespace hansa::program
