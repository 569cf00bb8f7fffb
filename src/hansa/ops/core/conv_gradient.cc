#include "hansa/ops/core/conv_gradient.h"

#include <array>

#include "hansa/ops/math.h"

namespace hansa::internal {

// A sum of products of the images, the filter and the result is linear in each of the three. Each
// op is its derivative by one of them, so the gradient of one op is the other two.
GradientRule convolution_gradient(std::string forward, ConvResult computed) {
  const size_t own = computed == ConvResult::kInputGrad    ? 0
                     : computed == ConvResult::kFilterGrad ? 1
                                                           : 2;
  return [forward = std::move(forward), own](const GradientContext& c) {
    const std::array ops = {forward + "BackpropInput", forward + "BackpropFilter", forward};
    std::vector<Symbol> three(c.inputs.begin(), c.inputs.end());
    three.resize(3);
    three[own] = c.grad();
    std::vector<Symbol> grads(c.inputs.size());
    for (size_t input = 0; input < grads.size(); ++input) {
      if (input == own || !c.wanted[input]) continue;
      std::vector<Symbol> inputs = three;
      if (input == 2) {
        inputs.pop_back();
      } else {
        inputs[input] = shape_of(inputs[input]);
      }
      grads[input] = c.graph().apply(ops[input], inputs, c.attrs);
    }
    return grads;
  };
}

}  // namespace hansa::internal
