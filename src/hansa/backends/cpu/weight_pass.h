// Internal. One instruction for all that a training step does with a dense layer's weights, once
// it has the gradient of the layer's output. Their own gradient is never stored.
#pragma once

#include <optional>

#include "hansa/engine/program.h"

namespace hansa::engine {

/// The instruction that does the work of these:
/// - `product`, the weights' gradient. It has the layer's input and its output's gradient as its
///   first inputs, and a shape that suits `kernels::WeightPass`.
/// - `chain`, if not null: the `_FusedElementwise` that alone reads the bare product. Else the
///   product has an addend.
/// - `input_gradient`, if not null: a product of the output's gradient with that addend or with an
///   input of the chain, which is wanted only where the layer's input is not zero.
Instruction weight_pass(const Instruction& product, const Instruction* chain,
                        const Instruction* input_gradient);

}  // namespace hansa::engine
