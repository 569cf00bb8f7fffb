#include "hansa/program/settings/simulation_settings.h"

#include <algorithm>
#include <array>

namespace hansa::program {
namespace {

/// With these bounds, every time is finite.
constexpr double kLeastRate = 1e-9;
constexpr double kMostSpread = 10;

double at_least(const Setting& entry, double least) {
  if (entry.number() < least)
    entry.fail(fmt::format("expected at least {}, got {}", least, entry.number()));
  return entry.number();
}

}  // namespace

SimulationSettings read_simulation_settings(const Setting& table) {
  table.allow_keys(
      {"dropout", "examples_per_second", "speed_spread", "bytes_per_second", "deadline", "attack"});
  SimulationSettings settings;
  if (const Setting* dropout = table.find("dropout")) {
    settings.dropout = dropout->number();
    if (settings.dropout < 0 || settings.dropout >= 1) {
      dropout->fail(fmt::format("expected a probability of at least 0 and below 1, got {}",
                                settings.dropout));
    }
  }
  settings.has_clock = std::ranges::any_of(
      std::array{"examples_per_second", "speed_spread", "bytes_per_second", "deadline"},
      [&](const char* key) { return table.find(key) != nullptr; });
  if (!settings.has_clock) return settings;
  settings.examples_per_second =
      at_least(table.get("examples_per_second", settings.examples_per_second), kLeastRate);
  settings.speed_spread = at_least(table.get("speed_spread", settings.speed_spread), 0);
  if (settings.speed_spread > kMostSpread) {
    table["speed_spread"].fail(fmt::format(
        "expected at most {}, got {}; it is the standard deviation of the speed's logarithm",
        kMostSpread, settings.speed_spread));
  }
  if (const Setting* bandwidth = table.find("bytes_per_second"))
    settings.bytes_per_second = at_least(*bandwidth, kLeastRate);
  if (const Setting* deadline = table.find("deadline"))
    settings.deadline = at_least(*deadline, kLeastRate);
  return settings;
}

}  // namespace hansa::program
