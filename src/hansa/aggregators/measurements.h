// More measurements for an aggregator.
#pragma once

#include <functional>
#include <optional>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

/// Each gives a struct with names at the server, or a struct of values there. One may be missing.
struct Measurers {
  /// Takes the clients' values and, if the aggregator is weighted, their weights.
  std::function<Traced(const Traced& value, const std::optional<Traced>& weight)> of_clients;
  /// Takes the aggregator's result.
  std::function<Traced(const Traced& result)> of_result;
};

/// The new fields follow the measurements of `inner`, and replace any of the same name.
Factory add_measurements(const Factory& inner, const Measurers& measurers);

/// Adds the float32 `average_client_norm` and `std_dev_client_norm`, both by weight and zero if
/// there is none, and `server_update_max`, `server_update_norm` and `server_update_min`.
Factory add_debug_measurements(const Factory& inner);

}  // namespace hansa::aggregators
