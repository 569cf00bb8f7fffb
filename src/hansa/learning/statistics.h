// Internal. Statistics are the weights that no optimizer trains, but that a training step changes.
// A client reports by how much it moved them, and the server moves its own by the mean of that.
#pragma once

#include <vector>

#include "hansa/learning/roles.h"
#include "hansa/templates/processes.h"

namespace hansa::learning::internal {

/// For each weight that is not trainable, whether a training step may change it. A model without a
/// `forward` changes none.
std::vector<bool> changed_by_training(const Model& model);

/// A tuple with an element for each weight that is not trainable: `<>` unless it is one of
/// `statistics`, and else its first value minus its last, as floats.
Symbols statistics_change(const Subset& statistics, const Symbols& first, const Symbols& last);

/// The server's `weights`, moved by the weighted mean of the clients' `changes`. That mean has the
/// guards of the updates' `aggregator`. An integer or a boolean becomes the nearest. If the mean is
/// not finite, as after a round with no weight, nothing moves.
Traced average_statistics(const Traced& weights, const Traced& changes, const Traced& weight,
                          const AggregationProcess& aggregator);

/// Throws the `ValueError` for statistics under a private aggregator.
[[noreturn]] void refuse_private_statistics();

}  // namespace hansa::learning::internal
