// Internal. A reader for each format. `read_source` puts them together.
#pragma once

#include <filesystem>

#include "hansa/data/source.h"

namespace hansa::data::internal {

// Each reads `source.path`, and the test examples that are kept with it.

RawData read_text_source(const Source& source, const ReadOptions& options);

/// The ids of clients who each have one of these files. Throws a `ValueError` if two are the same.
std::vector<std::string> ids_of_files(const std::filesystem::path& folder,
                                      const std::vector<std::string>& names);

}  // namespace hansa::data::internal
