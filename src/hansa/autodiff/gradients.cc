#include "hansa/autodiff/gradients.h"

#include "hansa/autodiff/backpropagation.h"
#include "hansa/ops/math.h"

namespace hansa {

std::vector<Symbol> gradients(const Symbol& y, std::span<const Symbol> xs) {
  const auto check = [&](const Symbol& tensor) {
    if (tensor.graph() != y.graph())
      throw ValueError("'{}' belongs to another graph", tensor.endpoint());
    if (!is_floating(tensor.dtype())) {
      throw TypeError("a gradient needs floating-point tensors, but '{}' is {}", tensor.endpoint(),
                      tensor.dtype());
    }
  };
  check(y);
  std::ranges::for_each(xs, check);
  internal::EffectFinder finder(y.graph());
  const internal::Dependence dependence(finder, {0, y.graph().size()}, xs, {&y, 1});
  const Symbol seed = y.shape().is_scalar() ? scalar_like(y, 1) : ones_like(y);
  std::vector<Symbol> grads = internal::backpropagate(finder, dependence, {&y, 1}, {&seed, 1}, xs);
  for (size_t index = 0; index < xs.size(); ++index) {
    if (!grads[index].is_valid()) grads[index] = zeros_like(xs[index]);
  }
  return grads;
}

}  // namespace hansa
