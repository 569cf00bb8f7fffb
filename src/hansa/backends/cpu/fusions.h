// Internal. The native engine's own passes, and its pipeline. Each pass is one file, and keeps the
// program's results to within float32 rounding.
#pragma once

#include <functional>
#include <string_view>

#include "hansa/engine/passes.h"

namespace hansa::engine {

/// Needs inferred shapes. Moves into a matrix product or a convolution the bias and the ReLU that
/// follow it, and into a matrix product a scale and an addend, as an SGD step has. Leaves dead
/// code.
void fuse_products(Program& program);

/// Needs inferred shapes. Takes the gradients of a ReLU and a bias that come before a max pooling
/// at the pooled size. Leaves dead code.
void shrink_pool_gradients(Program& program);

/// Needs inferred shapes. Makes `All(IsFinite(x))` one pass over `x`. Leaves dead code.
void fuse_finite_checks(Program& program);

/// Needs inferred shapes. Makes one pass of the six ops by which Keras 3's `argmax`, and so each of
/// its accuracies, replaces negative zeros. Leaves dead code.
void fuse_sign_checks(Program& program);

/// Needs inferred shapes, and no dead code. Runs connected float32 elementwise instructions block
/// by block, so that their intermediate results stay in the first-level cache.
void fuse_elementwise(Program& program);

using PassObserver = std::function<void(std::string_view pass, const Program& program)>;

/// The whole pipeline. `observe`, if set, sees the program after each pass.
void optimize(Program& program, const PassObserver& observe = {});

}  // namespace hansa::engine
