// Internal. From the attributes of a convolution or a pooling op to its geometry.
#pragma once

#include "hansa/backends/cpu/kernels/conv.h"
#include "hansa/backends/cpu/kernels/window.h"
#include "hansa/graph/attr.h"

namespace hansa::internal {

/// Sizes that the shapes leave unknown are `kUnknown`. Throws if the window does not fit.
kernels::Window resolve_window(const Attrs& attrs, const Shape& images, int64_t height,
                               int64_t width);
kernels::ConvShape resolve_convolution(const Attrs& attrs, const Shape& images,
                                       const Shape& filter);

/// The shape of the result, with this many channels.
Shape window_result(const kernels::Window& window, int64_t channels);

/// An attribute with one positive entry per NHWC axis, of which the first and last are one.
std::array<int64_t, 2> spatial_attr(const Attrs& attrs, std::string_view name);

}  // namespace hansa::internal
