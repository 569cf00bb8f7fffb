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

/// Needs inferred shapes. Makes a `Pad` before a convolution, and the `Slice` after its gradient,
/// that convolution's own padding. Leaves dead code.
void fold_pads(Program& program);

/// Needs inferred shapes. Rewrites the batch and group norms whose channels come last, and their
/// gradients, in the instructions of `norm_instructions.h`.
void split_norms(Program& program);

/// Comes after `split_norms`, with no dead code. Moves into a norm the residual and the ReLU that
/// follow it, and into its gradient theirs.
void fuse_norms(Program& program);

/// Comes after `fuse_norms`. Has depthwise convolutions and those of 1 x 1 do the passes of the
/// batch norms on either side, and take both their gradients at once.
void fuse_light_convs(Program& program);

/// Comes between `fuse_light_convs` and `fuse_products`. Makes a batch norm with fixed moments a
/// part of the filter and the bias of the convolution before it.
void fold_norms(Program& program);

/// Needs inferred shapes. Takes the gradients of a ReLU and a bias that come before a max pooling
/// at the pooled size. Leaves dead code.
void shrink_pool_gradients(Program& program);

/// Comes after `fuse_products`, and needs no dead code. Joins a max pooling of 2 x 2 to the
/// convolution before it. Their gradients then read which pixels won, and not that one's result.
void fuse_pooling(Program& program);

/// Needs inferred shapes. Makes `All(IsFinite(x))` one pass over `x`, or a part of the pass that
/// makes `x` as the difference of two parameters. Leaves dead code.
void fuse_finite_checks(Program& program);

/// Needs inferred shapes. Makes one pass of the six ops by which Keras 3's `argmax`, and so each of
/// its accuracies, replaces negative zeros. Leaves dead code.
void fuse_sign_checks(Program& program);

/// Needs inferred shapes, and no dead code. Runs connected float32 elementwise instructions block
/// by block, so that their intermediate results stay in the first-level cache.
void fuse_elementwise(Program& program);

/// Comes after `fuse_elementwise`. For a small batch, makes one pass over a dense layer's weights
/// of their gradient, the chain that reads it, and the gradient of an input that a ReLU made.
void fuse_weight_passes(Program& program);

/// Needs inferred shapes, and comes after the passes that match ops by name. Runs the additions,
/// comparisons, casts and choices of single numbers together, in as few instructions as it can.
void fuse_scalars(Program& program);

/// Comes last, and changes no bit. If the values that are held at once take more than `budget`
/// bytes, drops most of those that wait for the gradient, and computes them again there.
void recompute_activations(Program& program, int64_t budget);

using PassObserver = std::function<void(std::string_view pass, const Program& program)>;

/// The whole pipeline. `observe`, if set, sees the program after each pass.
void optimize(Program& program, const PassObserver& observe = {},
              int64_t activation_bytes = INT64_MAX);

}  // namespace hansa::engine
