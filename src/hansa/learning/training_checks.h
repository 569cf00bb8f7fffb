// Internal. What any training process checks of its options. Each throws an error with the remedy.
#pragma once

#include <string_view>

#include "hansa/learning/training_options.h"

namespace hansa::learning::internal {

/// The process that `options` make for these updates.
AggregationProcess create_aggregator(const TrainingOptions& options, const Type& update,
                                     const Type& weight = DType::kFloat32);
/// `factory` made `process`.
bool is_private(const aggregators::Factory& factory, const AggregationProcess& process);

/// That the aggregator takes weights, if the clients' weights differ.
void check_weighting(const TrainingOptions& options, bool weights_differ);
/// For a private aggregator: that no weight, statistic or report bypasses it.
void check_private(const TrainingOptions& options, bool weights_differ, bool has_statistics);
/// That the loss gives an averaged weight a gradient.
void check_learns(const Model& model, const Subset& sent);

[[noreturn]] void refuse_privacy(std::string_view algorithm, std::string_view reason);

}  // namespace hansa::learning::internal
