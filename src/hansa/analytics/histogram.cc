#include <cmath>
#include <limits>

#include "hansa/analytics/parts.h"

namespace hansa::analytics {
namespace {

constexpr DType kInt64 = DType::kInt64;
constexpr DType kFloat64 = DType::kFloat64;

/// They are float32, as the values are, so that a value that is written as an edge is on it.
Tensor edges_of(const Bins& bins) {
  internal::check_count("the number of bins", bins.count, 1, limits::kSketchSize);
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (!(-kLargest <= bins.lower && bins.lower < bins.upper && bins.upper <= kLargest))
    throw ValueError("expected finite bounds with lower < upper, got {} and {}", bins.lower,
                     bins.upper);
  std::vector<float> edges(bins.count + 1);
  for (int64_t i = 0; i <= bins.count; ++i)
    edges[i] =
        static_cast<float>(std::lerp(bins.lower, bins.upper, static_cast<double>(i) / bins.count));
  return Tensor::vector(edges);
}

/// The middles of `most` equal stretches. The first ones would be unfair to sorted data.
Symbol evenly_spaced(const Symbol& values, int64_t most) {
  const Symbol size = cast(size_of(values), kInt64);
  const Symbol kept = minimum(size, static_cast<double>(most));
  return gather(values, floor_divide((2 * iota(kept) + 1) * size, maximum(2 * kept, 1)));
}

Symbol count_in_bins(const Symbol& all, const Tensor& edges, bool keeps_outliers,
                     std::optional<int64_t> most) {
  const std::span<const float> edge = edges.values<float>();
  const int64_t bins = std::ssize(edge) - 1;
  const Symbol wanted =
      keeps_outliers ? equal(all, all) : logical_and(all >= edge.front(), all <= edge.back());
  Symbol values = gather(all, internal::positions_of(wanted));
  if (most) values = evenly_spaced(values, *most);
  const Symbol inner = all.graph().constant(edges.rows(1, bins - 1).reshaped({1, bins - 1}));
  const Symbol places = all.graph().apply("UpperBound", {inner, expand_dims(values, 0)});
  return internal::tally(reshape(places, {-1}), bins);
}

/// `report` takes the edges, and the counts as float64.
Computation build_on_histogram(const Bins& bins, const Contribution& contribution,
                               bool keeps_outliers,
                               const std::function<Symbols(const Symbol&, const Symbol&)>& report) {
  internal::check_contribution(contribution);
  const Tensor edges = edges_of(bins);
  const std::optional<int64_t> most = contribution.max_per_client;
  return internal::one_round(
      internal::batches_of(DType::kFloat32),
      [&](const Symbols& data) {
        return count_in_bins(internal::collect(data), edges, keeps_outliers, most);
      },
      federated_sum,
      [&](const Symbols& counts) {
        // All of a client's values may be in one bin.
        const auto sensitivity = static_cast<double>(most.value_or(0));
        return report(counts.symbol().graph().constant(edges),
                      round(internal::noisy(counts, contribution, sensitivity)));
      });
}

Symbol interpolate(const Symbol& quantiles, const Symbol& edges, const Symbol& counts) {
  const Symbol total = reduce_sum(counts);
  const Symbol ranks = quantiles * total;
  // Noise may make the running count fall, so take the first bin in which it reaches the rank.
  const Symbol running = cumsum(counts);
  const Symbol reached = logical_and(running >= expand_dims(ranks, 1), running > 0);
  const Symbol bin = argmax(cast(reached, DType::kInt32), 1);
  const Symbol share = 1 - (gather(running, bin) - ranks) / gather(counts, bin);
  const Symbol lower = gather(edges, bin);
  const Symbol values = lower + maximum(share, 0) * (gather(edges, bin + 1) - lower);
  return where(total > 0, values, scalar_like(values, NAN));
}

}  // namespace

Computation build_histogram(const Bins& bins, const Contribution& contribution) {
  return build_on_histogram(bins, contribution, false,
                            [](const Symbol& edges, const Symbol& counts) {
                              return Symbols{{"edges", edges}, {"counts", cast(counts, kInt64)}};
                            });
}

Computation build_quantiles(const std::vector<double>& quantiles, const Bins& bins,
                            const Contribution& contribution) {
  if (quantiles.empty() ||
      !std::ranges::all_of(quantiles, [](double q) { return q >= 0 && q <= 1; }))
    throw ValueError("expected one or more quantiles from 0 to 1, got [{}]", join(quantiles));
  return build_on_histogram(
      bins, contribution, true, [&](const Symbol& edges, const Symbol& counts) {
        const Symbol wanted = edges.graph().constant(Tensor::vector(quantiles));
        return Symbols{{"quantiles", wanted},
                       {"values", interpolate(wanted, cast(edges, kFloat64), counts)}};
      });
}

}  // namespace hansa::analytics
