// Internal. The part of an `Encoding` that gives `x` several inputs, and `y` axes or fields.
#pragma once

#include "hansa/data/fitting.h"

namespace hansa::data::internal {

/// Where a model has several inputs or targets and `roles` do not name their columns, those are the
/// ones with the model's own names.
void complete_roles(Roles& roles, const Type& model_batch);

/// Sets `targets`, and the label's kind and column, if the labels are more than one value for each
/// example or `raw.roles` has targets. The encoding has the label's column already, if it has one.
void outline_targets(Encoding& encoding, const RawData& raw, const DataRequest& request);

/// What `outline_encoding` would make of a column.
using OutlineFeature = std::function<Feature(const std::string& column)>;

/// Sets `inputs` and the features, if `x` is not one float32 tensor of `columns`. It goes after
/// `outline_targets`. Returns whether it did.
bool outline_inputs(Encoding& encoding, const RawData& raw, const std::vector<std::string>& columns,
                    const Preparation& preparation, const DataRequest& request,
                    const OutlineFeature& outline);

/// Gives each input its shape, once the categories are known.
void shape_inputs(Grouping& inputs, std::span<const Feature> features);

/// For an encoding with `targets`. If they are one tensor of integers, they are numbers of classes.
void fit_target_classes(Encoding& encoding, const DataRequest& request, const Pass& pass);

/// Throws a `ValueError`, with its place, for a label of encoded examples that the model has no
/// class for.
void check_target_classes(const Encoding& encoding, const DataRequest& request,
                          const Examples& encoded);

}  // namespace hansa::data::internal
