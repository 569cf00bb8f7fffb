// Mini-batch k-means (Sculley 2010), with a round as the batch. A client sends the sum and the
// number of its points that are nearest to each centroid. A centroid is the mean of its first value
// and of all the points that it has been given in any round.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "hansa/learning/training_options.h"

namespace hansa::learning {

struct KMeansOptions {
  /// The first centroids are standard normal: those of TensorFlow's `stateless_normal` for this
  /// seed or, without one, drawn from the runtime's.
  std::optional<std::array<int64_t, 2>> seed;
  /// By default, a broadcast.
  std::optional<DistributionProcess> distributor;
  /// An unweighted one, that estimates the sum of `<sums,counts>`. It cannot be private.
  aggregators::Factory aggregator = aggregators::sum();
  /// If set, a client's data is a sequence of such structs, whose first field holds a batch of
  /// points. If not, it is a sequence of single points, which is slower.
  std::optional<Type> batch;
  /// With `kNothing`, the client work's measurements are `<num_examples>` and the finalizer's `<>`,
  /// as in TFF. Otherwise they are `<train=<loss,examples>>`, with the mean squared distance to the
  /// nearest centroid, and `<update_non_finite>`.
  ClientReport report = ClientReport::kNothing;
};

/// The weights are one float32 tensor, with a `point` for each cluster. The finalizer's state is
/// the weight of each centroid, from 1. A client whose sums are not finite sends zeros.
LearningProcess build_fed_kmeans(int64_t clusters, const Shape& point,
                                 const KMeansOptions& options = {});

/// For each of a batch of points, the int32 index of the first centroid that is nearest.
Symbol nearest_centroids(const Symbol& centroids, const Symbol& points);

}  // namespace hansa::learning
