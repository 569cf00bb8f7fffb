// Tracks a quantile of one number per client, from round to round (Andrew et al. 2021).
#pragma once

#include <optional>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

struct QuantileOptions {
  double initial_estimate = 1;
  /// From 0 to 1.
  double target_quantile = 0.5;
  double learning_rate = 0.2;
  /// The process reports `multiplier * estimate + increment`.
  double multiplier = 1;
  double increment = 0;
  /// With `b` the fraction of clients at or below the estimate, a round multiplies the estimate by
  /// `exp(-learning_rate * (b - target_quantile))`. If false, it adds that exponent instead.
  bool geometric_update = true;
  /// Adds up the votes, and may be secure or add noise. A vote is +0.5 at or below the estimate
  /// and -0.5 above it. It is sent as `<vote,1.0>`, so that the voters are counted too.
  Factory vote_sum = sum();
  /// If set, a vote is sent alone, as a float32, and the sum is divided by this number.
  std::optional<double> expected_clients;
};

/// `next` is `(<S@SERVER,{float32}@CLIENTS> -> S@SERVER)`, and `report` gives `float32@SERVER`.
/// `S` is `<<current_estimate,target_quantile,learning_rate,below_estimate_state=<>>,V>`, where `V`
/// is the state of the votes' sum.
///
/// A client whose number is NaN does not vote, and without voters nothing changes. A geometric
/// estimate stays within [1e-30, 1e30]. Throws a `ValueError` for an option out of range.
EstimationProcess quantile_estimation(const QuantileOptions& options);

}  // namespace hansa::aggregators
