// Internal. Plain text by client, before it is cut into examples.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hansa/data/source.h"

namespace hansa::data::internal {

/// Each client's speeches in order, or the whole of its file, by its id. It reads the source's
/// `path`, `encoding` and `by_file`.
std::map<std::string, std::vector<std::string>> read_passages(const Source& source);

}  // namespace hansa::data::internal
