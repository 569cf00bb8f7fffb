#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {

std::string padding_text(const Axes& low, const Axes& high) {
  std::vector<std::string> pairs;
  for (size_t axis = 0; axis < low.size(); ++axis)
    pairs.push_back(fmt::format("[{}, {}]", low[axis], high[axis]));
  return fmt::format("dense<[{}]> : tensor<{}x2xi64>", join(pairs), low.size());
}

Dim window_count(Dim input, int64_t size, const Window& window, int axis) {
  const auto at = [&](const Axes& values, int64_t usual) {
    return values.empty() ? usual : values[axis];
  };
  const int64_t padding = at(window.low, 0) + at(window.high, 0);
  const int64_t stride = at(window.strides, 1);
  const int64_t spacing = at(window.input_dilation, 1);
  if (size == 1 && stride == 1 && spacing == 1 && padding == 0) return input;
  const int64_t length = (input.fixed() == 0 ? 0 : (input.bound - 1) * spacing + 1) + padding;
  const int64_t reach = (size - 1) * at(window.window_dilation, 1) + 1;
  return length < reach ? 0 : (length - reach) / stride + 1;
}

}  // namespace hansa::xla
