// Ready-made aggregators for model updates, with the settings of `tff.learning`.
#pragma once

#include <functional>

#include "hansa/aggregators/factory.h"
#include "hansa/aggregators/quantile.h"

namespace hansa::aggregators {

/// Twice the 98th percentile of the largest magnitudes, plus one. It adapts quickly.
QuantileOptions zeroing_quantile();
/// The 80th percentile of the L2 norms.
QuantileOptions clipping_quantile();
/// Twice the 95th percentile of the largest magnitudes, from votes that are summed securely.
QuantileOptions secure_bound_quantile();

/// These use those quantiles. With `secure`, the votes and the counts are summed securely.
Factory adaptive_zeroing(const Factory& inner, bool secure = false);
Factory adaptive_clipping(const Factory& inner, bool secure = false);

/// The mean over a secure sum of the weights. A weight above 2^20 - 1 counts as that.
Factory secure_mean(const Factory& value_sum);

struct PresetOptions {
  bool zeroing = true;
  bool clipping = true;
  bool weighted = true;
  /// If set, it is put around the mean, as `add_debug_measurements` may be.
  std::function<Factory(const Factory&)> measure;
};

/// Adaptive zeroing, around adaptive clipping, around the mean.
Factory robust_aggregator(const PresetOptions& options = {});
/// The same, with each tensor above 20,000 elements quantised to 8 bits.
Factory compression_aggregator(const PresetOptions& options = {});
/// The same, with every sum secure.
Factory secure_aggregator(const PresetOptions& options = {});

}  // namespace hansa::aggregators
