// Internal. What a coordinator or a site tells the person who runs it.
#pragma once

#include <functional>
#include <string>

namespace hansa::sites {

/// Takes one line, without its end, from any thread.
using Log = std::function<void(const std::string& line)>;

/// A site's dealings with that person.
struct Console {
  Log log;
  /// What they must type to approve the program with this hash.
  std::function<std::string(const std::string& hash)> approve_command;
};

}  // namespace hansa::sites
