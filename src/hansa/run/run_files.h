// Internal. Which files of a folder are a run's, and whether they are as the run left them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/run/layout.h"
#include "hansa/run/run_record.h"

namespace hansa::program {

/// Whether a run gives that name to a file at the top of its folder.
bool is_run_file_name(std::string_view name);

/// The files in `folder` that have the names of a run's, relative to it. The record is the last.
std::vector<std::filesystem::path> list_run_files(const std::filesystem::path& folder);

/// Whether the file exists, and has `mark` in its first kilobyte.
bool has_mark(const std::filesystem::path& file, std::string_view mark);
bool is_derived(const std::filesystem::path& file, const layout::Derived& kind);
/// The names of the derived files at the top of `folder`, whatever they are called.
std::vector<std::string> list_derived(const std::filesystem::path& folder);
/// Removes it from the folder, unless it is somebody else's.
void remove_derived(const std::filesystem::path& folder, const layout::Derived& file);

/// As `RunRecord::files` has it.
std::string checksum_of(const std::filesystem::path& file);
/// Of the results in `folder`. Checkpoints have their own, and diagnostics must not show in them.
Checksums checksums_in(const std::filesystem::path& folder);

/// Such as "model.safetensors has changed"; empty if the results in `folder` are those of `record`.
/// A record of version 1 has no checksums, so its files need only be there and its model readable.
std::string describe_damage(const std::filesystem::path& folder, const RunRecord& record);

}  // namespace hansa::program
