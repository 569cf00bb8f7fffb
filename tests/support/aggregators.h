// Runs an aggregator round by round.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "hansa/aggregators/factory.h"
#include "hansa/language/federated.h"
#include "hansa/runtime/runtime.h"
#include "hansa/types/type_parser.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {

using Rows = std::vector<std::vector<float>>;

/// A weighted factory gets float32 weights, which are one by default.
class Rounds {
 public:
  Rounds(const aggregators::Factory& factory, std::string_view type, int threads = 2);

  /// Gives the result.
  Value run(const std::vector<Value>& values, std::vector<float> weights = {});
  /// For a value that is a float32 vector.
  std::vector<float> run_rows(const Rows& rows, const std::vector<float>& weights = {});
  /// The types of the state and of the measurements, without their placement.
  std::string state_type() const;
  std::string measurements_type() const;

  AggregationProcess process;
  Runtime runtime;
  Value state;
  Value measurements;
  /// In the last round.
  Traffic traffic;
};

inline Value vector_of(const std::vector<float>& elements) { return Tensor::vector(elements); }
Rows random_rows(uint64_t seed, size_t count, int64_t length);
bool all_finite(const Value& value);
double distance(const std::vector<float>& a, const std::vector<float>& b);

inline auto are_near(const std::vector<float>& expected, float tolerance = 1e-5F) {
  return ::testing::Pointwise(::testing::FloatNear(tolerance), expected);
}

}  // namespace hansa::test
