// Internal. The backward sweep, for `gradients` and for rules that differentiate other nodes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "hansa/autodiff/dependence.h"

namespace hansa::internal {

/// Given `seeds`, the gradients of `ys`, gives those of `xs`, for which `dependence` was found. An
/// invalid one means that none flows. A handle's gradient is that of its variable's first value.
std::vector<Symbol> backpropagate(EffectFinder& finder, const Dependence& dependence,
                                  std::span<const Symbol> ys, std::span<const Symbol> seeds,
                                  std::span<const Symbol> xs);

/// For each of `xs`, whether a gradient may flow there from `ys`. It adds no node.
std::vector<bool> may_reach(EffectFinder& finder, const Dependence& dependence,
                            std::span<const Symbol> ys, std::span<const Symbol> xs);

using Formula = std::function<std::vector<Symbol>(const std::vector<Symbol>& inputs)>;

/// Likewise for a `formula` of `inputs`, which it builds, and for those that are `wanted`.
std::vector<Symbol> pull_back(const Formula& formula, std::span<const Symbol> inputs,
                              const std::vector<bool>& wanted, std::span<const Symbol> seeds);

/// The gradient rule of an op that computes the same as `formula`, which may leave out the last
/// outputs if those are constant.
inline std::vector<Symbol> gradient_as(const Formula& formula, const GradientContext& c) {
  return pull_back(formula, c.inputs, c.wanted, c.output_grads);
}

/// Zeros like a tensor or a list, or like the variable of a handle, which holds `dtype`.
Symbol zero_gradient(const Symbol& tensor, DType dtype);

}  // namespace hansa::internal
