// Internal. The native engine's optimisations. Each pass is one file, and keeps the program's
// results to within float32 rounding.
#pragma once

#include <functional>
#include <string_view>

#include "hansa/engine/program.h"

namespace hansa::engine {

/// Turns reads and writes of variables with static shapes into values. A variable itself is read
/// once, and written only where something else may look at it, and at the end. So a value that is
/// overwritten before any read becomes dead code, and an update can be fused and done in place. An
/// anonymous variable that nothing else looks at goes away.
void promote_variables(Program& program);

/// Removes the instructions that no result needs, unless they have an effect that can be seen.
void remove_dead_code(Program& program);

/// Infers every shape again, from the parameters' shapes. Computes what depends on constants and
/// shapes alone, unless it is large. Skips instructions that change nothing, and turns those that
/// change only the shape into views.
void fold_constants(Program& program);

/// Keeps one of each set of equal constants, and of equal instructions that are not stateful.
void merge_duplicates(Program& program);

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
