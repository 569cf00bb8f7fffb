// Internal. Makes a model from elsewhere take an experiment's batches and give its metrics.
#pragma once

#include <functional>
#include <optional>

#include "hansa/learning/model.h"

namespace hansa::program {

/// Whether its labels are anything but one tensor of integers, which would be those of classes.
bool takes_numbers(const learning::Model& model);
/// The number of its logits, if it can predict and its labels are classes.
std::optional<int64_t> count_logits(const learning::Model& model);

/// The axis of `outputs` that has a logit for each class, if they are for `labels` of integers: the
/// last one or, as PyTorch has it, the one after the batch's.
std::optional<int> class_axis(const Type& outputs, const Type& labels);

/// From a batch of the data, `given`, to one of a model, `wanted`. Fields are matched by name, or
/// else by place; shapes change only as `data::rearrangement` allows; and a cast that would change
/// an integer fails the round. Weights that the data lacks are ones. Throws a `ValueError`, which
/// names the field and both shapes, for data that does not fit or whose weights would be lost.
std::function<Symbols(const Symbols&)> fit_batch(const Type& given, const Type& wanted);

/// `model`, on batches of that type, as `fit_batch` converts them. Its metrics are `loss`, the
/// model's own scalars and `examples`. Its floating outputs are float32, with the classes last.
learning::Model fit_model(const learning::Model& model, const Type& batch);

}  // namespace hansa::program
