// Convolutions by their definition, and a fixture that holds the kernels to it.
#pragma once

#include <array>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {

struct Arrays {
  std::vector<float> input, filter, bias, output_grad;
};

inline constexpr std::array kPasses = {ConvPass::kForward, ConvPass::kBackwardInput,
                                       ConvPass::kBackwardFilter};

struct Expected {
  const std::vector<Sum>& of(ConvPass pass) const {
    return pass == ConvPass::kForward         ? output
           : pass == ConvPass::kBackwardInput ? input_grad
                                              : filter_grad;
  }

  std::vector<Sum> output, input_grad, filter_grad;
};

Expected reference(const ConvShape& shape, Arrays given, Activation activation);

using Results = std::vector<std::vector<float>>;

struct Passes {
  Passes(const ConvShape& shape, bool has_bias, Activation activation)
      : forward(shape, has_bias, activation), backward_input(shape), backward_filter(shape) {}

  Results run(const Arrays& given, size_t slack) const {
    const Array input(given.input, slack), filter(given.filter, slack), bias(given.bias, slack);
    const Array output_grad(given.output_grad, slack), output(given.output_grad.size(), slack);
    const Array input_grad(given.input.size(), slack), filter_grad(given.filter.size(), slack);
    forward.run(input, filter, bias, output, Array::scratch(forward.scratch_bytes()));
    backward_input.run(filter, output_grad, input_grad,
                       Array::scratch(backward_input.scratch_bytes()));
    backward_filter.run(input, output_grad, filter_grad,
                        Array::scratch(backward_filter.scratch_bytes()));
    return {output.values(), input_grad.values(), filter_grad.values()};
  }

  ConvForward forward;
  ConvBackwardInput backward_input;
  ConvBackwardFilter backward_filter;
};

/// The result of one pass. `choices` are read by a gradient, and written by the forward pass.
std::vector<float> run_method(const ConvMethod& method, ConvPass pass, const Arrays& given,
                              size_t results, int32_t* choices = nullptr);

ConvShape same_padding(int64_t batch, int64_t side, int64_t size, int64_t channels,
                       int64_t filters);

class ConvTest : public KernelTest {
 protected:
  Arrays random_arrays(const ConvShape& shape, bool has_bias) {
    const Window& w = shape.window;
    return {random_floats(input_pixels(w) * w.channels),
            random_floats(w.height.size * w.width.size * w.channels * shape.filters),
            random_floats(has_bias ? shape.filters : 0),
            random_floats(output_pixels(w) * shape.filters)};
  }

  // Zeroes about six in seven, as a ReLU and a max pooling do.
  void thin_out(std::vector<float>& gradient) {
    for (float& value : gradient) value = between(0, 6) == 0 ? value : 0;
  }

  // Checks the values, and that the bits are the same at another alignment.
  void check(const ConvShape& shape, bool is_sparse = false) {
    SCOPED_TRACE(testing::Message() << describe(shape.window) << ", " << shape.filters);
    const bool has_bias = coin();
    const Activation activation = coin() ? Activation::kRelu : Activation::kNone;
    Arrays given = random_arrays(shape, has_bias);
    if (is_sparse) thin_out(given.output_grad);
    const Passes passes(shape, has_bias, activation);
    const Results results = passes.run(given, 0);
    const Expected expected = reference(shape, given, activation);
    EXPECT_TRUE(matches(results[0].data(), expected.output));
    EXPECT_TRUE(matches(results[1].data(), expected.input_grad));
    EXPECT_TRUE(matches(results[2].data(), expected.filter_grad));
    EXPECT_TRUE(passes.run(given, 5) == results);
  }
};

}  // namespace hansa::kernels
