#pragma once

#include "hansa/autodiff/gradients.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"

namespace hansa::test {

inline Symbol integer(const Symbol& near, int32_t value) {
  return near.graph().constant(Tensor::scalar(value));
}

/// The gradients of a curved function of `build`'s result, in one vector.
inline BuildOne derived(const BuildOne& build) {
  return [build](Inputs in) {
    std::vector<Symbol> xs;
    std::ranges::copy_if(in, std::back_inserter(xs),
                         [](const Symbol& x) { return is_floating(x.dtype()); });
    const Symbol y = build(in);
    std::vector<Symbol> grads = gradients(y.graph().apply("Sin", {y}), xs);
    for (Symbol& grad : grads) grad = reshape(grad, {-1});
    return concat(grads);
  };
}

inline void expect_two_orders(const BuildOne& build, const std::vector<Tensor>& inputs) {
  expect_gradients(build, inputs);
  expect_gradients(derived(build), inputs);
}

}  // namespace hansa::test
