// Internal. What a coordinator or a site tells the person who runs it.
#pragma once

#include <functional>
#include <string>

namespace hansa::sites {

/// Takes one line, without its end, from any thread.
using Log = std::function<void(const std::string& line)>;

}  // namespace hansa::sites
