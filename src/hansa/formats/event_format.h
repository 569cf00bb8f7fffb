// TensorBoard's events. An event file holds them as the records of a TFRecord file.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace hansa {

struct Event {
  /// Seconds since 1970.
  double wall_time = 0;
  int64_t step = 0;
  /// Each by its tag. TensorBoard keeps a scalar as float32.
  std::vector<std::pair<std::string, double>> scalars;
  /// The values to count. Those that are not finite are left out.
  std::vector<std::pair<std::string, std::vector<double>>> histograms;
};

/// What a file starts with.
std::string serialize_first_event(double wall_time);
std::string serialize_event(const Event& event);

}  // namespace hansa
