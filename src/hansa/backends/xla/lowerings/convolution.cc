// Ordinary, grouped and depthwise convolution, and their gradients.
#include "hansa/backends/xla/lowerings/slide.h"

namespace hansa::xla {
namespace {

Window forward_window(const Slide& slide) {
  Window window;
  for (const WindowAxis& axis : slide) {
    window.strides.push_back(axis.stride);
    window.low.push_back(axis.pad_before);
    window.high.push_back(std::max<int64_t>(pad_after(axis), 0));
    window.window_dilation.push_back(axis.dilation);
  }
  return window;
}

/// Slides over the result, and meets every output that an input had a part in.
Window backward_window(const Slide& slide) {
  Window window;
  for (const WindowAxis& axis : slide) {
    window.low.push_back(extent(axis.size, axis.dilation) - 1 - axis.pad_before);
    window.high.push_back(axis.input + axis.pad_before - extent(axis.output, axis.stride));
    window.input_dilation.push_back(axis.stride);
    window.window_dilation.push_back(axis.dilation);
  }
  return window;
}

struct Convolution {
  /// A depthwise filter is an ordinary one with a group for each channel.
  Convolution(const Use& use, const Dims& images, const Dims& given, bool depthwise)
      : slide(resolve_slide(use, images, given[0].fixed(), given[1].fixed())),
        filter(depthwise ? Dims{given[0], given[1], 1, given[2] * given[3]} : given),
        groups(images[3].fixed() / filter[2].fixed()) {}

  Slide slide;
  Dims filter;
  int64_t groups;
};

template <bool kDepthwise>
Val lower_convolution(Use& use) {
  const Convolution conv(use, use[0].dims, use[1].dims, kDepthwise);
  return convolve(use[0], reshape(use[1], conv.filter), forward_window(conv.slide), conv.groups);
}

template <bool kDepthwise>
Val lower_input_grad(Use& use) {
  const Convolution conv(use, use.output_dims(), use[1].dims, kDepthwise);
  const Dims& f = conv.filter;
  // Within each group, the filter's channels and outputs change places.
  Val filter = reshape(use[1], f);
  if (conv.groups == 1) {
    filter = transpose(reverse(filter, {0, 1}), {0, 1, 3, 2});
  } else {
    const Dim outputs = f[3] / conv.groups;
    filter = transpose(reshape(filter, {f[0], f[1], f[2], conv.groups, outputs}), {0, 1, 4, 3, 2});
    filter = reverse(reshape(filter, {f[0], f[1], outputs, f[2] * conv.groups}), {0, 1});
  }
  return convolve(use[2], filter, backward_window(conv.slide), conv.groups);
}

/// The gradient slides over the images, and the sum that is usually over channels is over the
/// batch.
template <bool kDepthwise>
Val lower_filter_grad(Use& use) {
  const Convolution conv(use, use[0].dims, use.output_dims(), kDepthwise);
  Window window = forward_window(conv.slide);
  std::swap(window.strides, window.window_dilation);
  window.high = {pad_after(conv.slide[0]), pad_after(conv.slide[1])};
  const Val sums = convolve(transpose(use[0], {3, 1, 2, 0}), transpose(use[2], {1, 2, 0, 3}),
                            window, 1, conv.groups);
  return reshape(transpose(sums, {1, 2, 0, 3}), use.output_dims());
}

}  // namespace

void add_convolution_lowerings(Lowerings& table) {
  table.add("Conv2D", unless_empty(lower_convolution<false>));
  table.add("Conv2DBackpropInput", unless_empty(lower_input_grad<false>));
  table.add("Conv2DBackpropFilter", unless_empty(lower_filter_grad<false>));
  table.add("DepthwiseConv2dNative", unless_empty(lower_convolution<true>));
  table.add("DepthwiseConv2dNativeBackpropInput", unless_empty(lower_input_grad<true>));
  table.add("DepthwiseConv2dNativeBackpropFilter", unless_empty(lower_filter_grad<true>));
}

}  // namespace hansa::xla
