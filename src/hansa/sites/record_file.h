// Internal. The files of a site that only grow, by whole lines.
#pragma once

#include <filesystem>
#include <string_view>

namespace hansa::sites {

/// When it returns, the lines would survive a power cut. If they cannot all be written, it throws a
/// `FileError` and leaves none of them. It first drops a last line that a crash cut short. Several
/// processes may append at once, and a new file is readable by its owner alone.
void append_lines(const std::filesystem::path& file, std::string_view lines);

}  // namespace hansa::sites
