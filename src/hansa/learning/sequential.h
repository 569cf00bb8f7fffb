// Models that are a stack of layers under a loss.
#pragma once

#include <vector>

#include "hansa/learning/layers.h"
#include "hansa/learning/losses.h"
#include "hansa/learning/model.h"

namespace hansa::learning {

/// `batch` is `<x=...,y=...>`, or `<x=...,y=...,w=float32[?]>` with a factor for each example's
/// loss; a batch's loss is then the sum of those products over the number of examples, and no other
/// metric is weighted. `x` is cast to float32. Weights have Keras's names: `dense.kernel`,
/// `dense.bias`, `dense_1.kernel`. The metrics are float64 means (NaN if there is no example) and
/// an int64 count. `predict` gives the last layer's output. Taps are named as layers are in the
/// weights' names: `dense_1`, `residual.conv2d`.
///
/// If the layers do not fit, throws a `ValueError` that starts with "layers[INDEX] (KIND): ".
Model sequential_model(const Type& batch, std::vector<LayerPtr> layers, Loss loss,
                       const LossOptions& options = {});

/// For batches `<x=float32[?,...],y=int32[?]>`, where `example` is the shape of one row of `x`.
Model sequential_classifier(const Shape& example, std::vector<LayerPtr> layers);

/// The shape of what the layers make of one example. Throws as `sequential_model` does.
Shape output_shape(const Shape& example, const std::vector<LayerPtr>& layers);

}  // namespace hansa::learning
