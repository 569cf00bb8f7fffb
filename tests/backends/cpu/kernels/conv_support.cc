#include "tests/backends/cpu/kernels/conv_support.h"

#include <algorithm>

#include "hansa/tensor/half.h"

namespace hansa::kernels {

Expected reference(const ConvShape& shape, Arrays given, Activation activation) {
  for (std::vector<float>* array : {&given.input, &given.filter, &given.output_grad}) {
    for (float& value : *array)
      value = shape.in_bfloat16 ? static_cast<float>(BFloat16(value)) : value;
  }
  const Window& window = shape.window;
  const int64_t channels = window.channels, filters = shape.filters;
  Expected e{std::vector<Sum>(given.output_grad.size()), std::vector<Sum>(given.input.size()),
             std::vector<Sum>(given.filter.size())};
  for (int64_t o = 0; o < output_pixels(window); ++o) {
    Sum* output = e.output.data() + o * filters;
    const float* output_grad = given.output_grad.data() + o * filters;
    for (int64_t tap = 0; tap < window.height.size * window.width.size; ++tap) {
      const int64_t pixel =
          tapped_pixel(window, o, tap / window.width.size, tap % window.width.size);
      for (int64_t c = 0; pixel >= 0 && c < channels; ++c) {
        const double input = given.input[pixel * channels + c];
        Sum& input_grad = e.input_grad[pixel * channels + c];
        const float* filter = given.filter.data() + (tap * channels + c) * filters;
        Sum* filter_grad = e.filter_grad.data() + (tap * channels + c) * filters;
        for (int64_t f = 0; f < filters; ++f) {
          output[f].add(input * filter[f]);
          input_grad.add(double{filter[f]} * output_grad[f]);
          filter_grad[f].add(input * output_grad[f]);
        }
      }
    }
    for (int64_t f = 0; f < filters; ++f) {
      if (!given.bias.empty()) output[f].add(given.bias[f]);
      if (activation == Activation::kRelu) output[f].value = std::max(output[f].value, 0.0);
    }
  }
  return e;
}

std::vector<float> run_method(const ConvMethod& method, ConvPass pass, const Arrays& given,
                              size_t results, int32_t* choices) {
  const Array first(pass == ConvPass::kBackwardInput ? given.filter : given.input);
  const Array second(pass == ConvPass::kForward ? given.filter : given.output_grad);
  const Array bias(given.bias), result(results), scratch = Array::scratch(method.scratch_bytes());
  method.run({first, second, bias, result, choices, choices},
             reinterpret_cast<std::byte*>(static_cast<float*>(scratch)));
  return result.values();
}

ConvShape same_padding(int64_t batch, int64_t side, int64_t size, int64_t channels,
                       int64_t filters) {
  const WindowAxis axis{.input = side, .output = side, .size = size, .pad_before = size / 2};
  return {{batch, axis, axis, channels}, filters};
}

INSTANTIATE_TEST_SUITE_P(, ConvTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

}  // namespace hansa::kernels
