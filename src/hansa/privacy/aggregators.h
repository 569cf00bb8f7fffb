// Means with differential privacy for each client. All are unweighted and stream the cohort.
//
// A client's value is scaled down to an L2 norm of at most the clip, and counts as zero if that
// norm is not finite. The server adds noise to the sum, even of no clients, and divides by a fixed
// number. Values are floating-point tensors of static shape.
//
// The state is `<query_state,agg_state>`, and the measurements are `<dp_query_metrics,dp>`; the
// second of each is that of `record_sum`, less the measurements that tell of the clients. A setting
// out of range is a `ValueError`.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/aggregators/factory.h"

namespace hansa::privacy {

struct NoiseOptions {
  /// The noise's standard deviation over the clip. Zero gives no privacy.
  double noise_multiplier = 1;
  /// The denominator: the expected size of a cohort, whatever its real size.
  double clients_per_round = 1;
  /// Only for a replay; see `add_noise`.
  std::optional<uint64_t> seed;
  /// Adds up the clipped values. It must be unweighted, and must not lengthen them.
  aggregators::Factory record_sum = aggregators::sum();
};

aggregators::Factory gaussian_fixed(const NoiseOptions& noise, double clip);

struct AdaptiveClip {
  double initial_clip = 0.1;
  /// The share of clients to leave unclipped.
  double target_quantile = 0.5;
  double learning_rate = 0.2;
  /// The noise on the count of unclipped clients. By default, a twentieth of the cohort.
  std::optional<double> count_stddev;
};

struct NoiseSplit {
  double value_multiplier;
  double count_stddev;
};

/// Shares a multiplier between the sum and the count, so that together they cost what it alone
/// would. Throws a `ValueError` if the count would take it all.
NoiseSplit split_noise(double noise_multiplier, double clients_per_round,
                       std::optional<double> count_stddev = {});

/// The clip follows a quantile of the norms (Andrew et al. 2021). It is measured as `clip`.
aggregators::Factory gaussian_adaptive(const NoiseOptions& noise, const AdaptiveClip& clip = {});

/// DP-FTRL (Kairouz et al. 2021). The results so far add up to a sum with the noise of one node per
/// bit of the round's number; `efficient` lowers that by Honaker's estimator. The state holds those
/// nodes' noise, so it is as secret as the data. A seed alone fixes the noise of each round.
aggregators::Factory tree_aggregation(const NoiseOptions& noise, double clip,
                                      bool efficient = true);

/// `gaussian_adaptive` with its defaults. With `zeroing`, it stands inside adaptive zeroing, whose
/// votes take a share of the noise, so that the whole still costs what `noise_multiplier` does.
aggregators::Factory dp_aggregator(double noise_multiplier, double clients_per_round,
                                   bool zeroing = false);

}  // namespace hansa::privacy
