// An aggregator is a recipe for an `AggregationProcess` of any type, so aggregators nest.
#pragma once

#include <functional>
#include <optional>

#include "hansa/templates/processes.h"

namespace hansa::aggregators {

struct Factory {
  /// The types are unplaced. `weight` is set if and only if the factory is weighted.
  using Make =
      std::function<AggregationProcess(const Type& value, const std::optional<Type>& weight)>;

  /// Throws a `TypeError` for a weight that is missing or unwanted, or a value that it cannot take.
  /// Throws a `ValueError` if the process adds privacy noise, and also weighs its clients, or keeps
  /// or gives anything about them that has not passed the noise.
  AggregationProcess create(const Type& value, const std::optional<Type>& weight = {}) const;

  Make make;
  bool weighted = false;
  /// Whether its clients' values get privacy noise, so that an algorithm must send nothing else
  /// about their weights. Noise in the process itself is found there, whatever this says; set it
  /// for noise that is added elsewhere. A factory around another takes it from the inner one.
  bool is_private = false;
  /// Whether it only adds up and divides, so that nothing sees the order of a tensor's elements.
  bool is_plain = false;
};

/// Its state and measurements are `<>`. An integer total that its dtype does not hold is an
/// `ExecutionError`.
Factory sum();
/// For flags of 0 or 1, whose total an int32 always holds, so that they travel as they are.
Factory flag_sum();

struct MeanOptions {
  /// Both are unweighted.
  Factory value_sum = sum();
  Factory weight_sum = sum();
  /// With no weight at all, the mean is zero rather than NaN.
  bool no_nan_division = false;
  /// For a `weight_sum` that caps each weight: a value is multiplied by at most this.
  std::optional<double> largest_weight;
};

/// The weighted mean. The state is `<value_sum_process,weight_sum_process>`, and the measurements
/// are `<mean_value,mean_weight>`.
Factory mean(const MeanOptions& options = {});

/// The state is that of the two sums, and the measurements are `<mean_value,mean_count>`. With no
/// clients, the mean is NaN.
Factory unweighted_mean(const Factory& value_sum = sum(), const Factory& count_sum = flag_sum());

/// `unweighted_mean()` of the clients whose weight is above zero, with its state and measurements.
Factory mean_of_counted();

/// Takes a weight, and ignores it.
Factory as_weighted(const Factory& unweighted);
/// Gives every client the weight one.
Factory without_weights(const Factory& weighted);

}  // namespace hansa::aggregators
