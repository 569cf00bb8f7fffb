// Internal. Makes a model from elsewhere take an experiment's batches and give its metrics.
#pragma once

#include <optional>

#include "hansa/learning/model.h"

namespace hansa::program {

/// Whether its labels are floating-point numbers, rather than those of classes.
bool takes_numbers(const learning::Model& model);
/// The number of its logits, if it can predict and its labels are classes.
std::optional<int64_t> count_logits(const learning::Model& model);

/// `model`, on batches `<x,y>` of that type. Its metrics are `loss`, the model's own scalars and
/// `examples`. Throws a `ValueError`, with both shapes, for data that does not fit.
learning::Model fit_model(const learning::Model& model, const Type& batch);

}  // namespace hansa::program
