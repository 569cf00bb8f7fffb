// Internal. The geometry that convolution and pooling share. Only the batch of images may be
// padded.
#pragma once

#include "hansa/backends/xla/lowerings/arrays.h"
#include "hansa/ops/window.h"

namespace hansa::xla {

using kernels::WindowAxis;
/// The height, then the width.
using Slide = std::array<WindowAxis, 2>;

inline Slide resolve_slide(const Use& use, const Dims& images, int64_t height, int64_t width) {
  const Shape shape = {images[0].bound, images[1].fixed(), images[2].fixed(), images[3].fixed()};
  const kernels::Window window = internal::resolve_window(use.attrs(), shape, height, width);
  return {window.height, window.width};
}

/// From the first to the last of `count` places that are `step` apart.
inline int64_t extent(int64_t count, int64_t step) { return (count - 1) * step + 1; }

/// Negative if the last window ends before the input does.
inline int64_t pad_after(const WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + extent(axis.size, axis.dilation) - axis.input -
         axis.pad_before;
}

/// Gives zeros if an input or the result is empty, which `lowering` then need not think of.
inline std::function<Val(Use&)> unless_empty(const std::function<Val(Use&)>& lowering) {
  return [lowering](Use& use) {
    bool empty = is_empty(use.output_dims());
    for (size_t input = 0; input < use.input_count(); ++input)
      empty = empty || is_empty(use[input].dims);
    return empty ? zero_output(use) : lowering(use);
  };
}

}  // namespace hansa::xla
