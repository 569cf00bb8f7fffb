// Internal. Between a model's weights and the tensors of model.safetensors, which are all that its
// framework would save. Both are flat structs of named tensors.
#pragma once

#include <cstdint>
#include <iosfwd>

#include "hansa/learning/model.h"
#include "hansa/types/value.h"

namespace hansa::program {

inline constexpr int64_t kMostSavedConstantBytes = 64'000'000;

/// `weights` with the model's constants and further names. If the constants take more than `limit`
/// bytes, they are left out, with a notice.
Value saved_tensors(const learning::Model& model, const Value& weights, std::ostream& notices,
                    int64_t limit = kMostSavedConstantBytes);

/// The inverse, which also takes a weight under any of its names, or as files of version 1 name it.
/// Tensors that the model does not know stay. Throws a `ValueError` that names a constant that
/// differs from the model's, or two names of one weight that differ.
Value weights_among(const learning::Model& model, const Value& tensors);

}  // namespace hansa::program
