// Internal. The `[sites]` table of an experiment. docs/sites.md describes its keys.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/program/settings/setting.h"

namespace hansa::sites {

inline constexpr int64_t kMostSites = 1000;

struct NoiseSettings {
  double clip_norm = 1;
  double multiplier = 1;
};

struct ServeSettings {
  /// For messages.
  program::Setting table;
  /// Sorted.
  std::vector<std::string> names;
  /// All of a cohort, if not set.
  std::optional<size_t> minimum;
  /// In seconds.
  double deadline = 0;
  double wait = 0;
  /// Not set means an hour, apart from the time that sites take to approve the program.
  std::optional<double> patience;
  /// Not set if it is left to the default.
  std::optional<bool> secure;
  std::optional<NoiseSettings> noise;
  std::optional<std::filesystem::path> encoding;
};

ServeSettings read_serve_settings(const program::Setting& table);

/// What a coordinator and its sites must set to go without masks.
inline constexpr const char* kWithoutMasks =
    "to let the coordinator see each site's own results, set sites.secure = false here, and "
    "policy.results = \"any\" at each site";

/// A number from `least` to `most`.
double read_number(const program::Setting& setting, double least, double most);
/// A duration of at most a year.
double read_seconds(const program::Setting& setting);

}  // namespace hansa::sites
