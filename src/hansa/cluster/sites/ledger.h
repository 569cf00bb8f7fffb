// Internal. What a site has given away under masks or noise, kept across restarts.
//
// The file has a line with its version, and then a line "masked HASH" for each piece of work and
// each update that went into a secure sum, and "noised" for each noised result. Each is on disk
// before any of that result is sent.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace hansa::sites {

class Ledger {
 public:
  /// Makes the file in the site's folder, if there is none. Throws a `ValueError` if it is damaged.
  explicit Ledger(const std::filesystem::path& folder);

  bool has_masked(const std::string& hash) const { return masked_.contains(hash); }
  int64_t noised() const { return noised_; }

  void record(const std::vector<std::string>& masked, bool noised);

 private:
  std::filesystem::path file_;
  std::set<std::string> masked_;
  int64_t noised_ = 0;
};

}  // namespace hansa::sites
