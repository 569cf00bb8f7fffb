// Internal. The native engine's own passes, and its pipeline. Each pass is one file, and keeps the
// program's results to within float32 rounding.
#pragma once

#include <functional>
#include <string_view>

#include "hansa/engine/passes.h"

namespace hansa::engine {

/// Needs inferred shapes. Makes a float32 `AddN` a row of additions, which other passes can fuse.
void split_sums(Program& program);

/// Needs inferred shapes. Has products and gathers read a bfloat16 tensor itself, and not its cast
/// to float32. Leaves dead code.
void read_narrow_weights(Program& program);

/// Needs inferred shapes, no dead code, and products without roles. Has products and attention skip
/// the rows that are zero or that no result depends on, such as padding. Leaves dead code.
void skip_dead_rows(Program& program);

/// Comes between `skip_dead_rows` and `fuse_products`. Makes one instruction of a dense layer with
/// many classes, its cross-entropy and their gradients, if nothing else reads the logits.
void fuse_classifiers(Program& program);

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

/// Comes last, and changes no bit. If the values that are held at once take more than `budget`
/// bytes, drops most of those that wait for the gradient, and computes them again there.
void recompute_activations(Program& program, int64_t budget);

using PassObserver = std::function<void(std::string_view pass, const Program& program)>;

/// The whole pipeline. `observe`, if set, sees the program after each pass.
void optimize(Program& program, const PassObserver& observe = {},
              int64_t activation_bytes = INT64_MAX);

}  // namespace hansa::engine
