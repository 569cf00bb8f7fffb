// Convolution, pooling and their gradients. Of the images' axes, only the batch may be padded.
#include "hansa/ops/window.h"

#include "hansa/backends/xla/lowerings/lowering.h"
#include "hansa/backends/xla/lowerings/precision.h"

namespace hansa::xla {
namespace {

using kernels::WindowAxis;
/// The height, then the width.
using Slide = std::array<WindowAxis, 2>;

Slide resolve_slide(const Use& use, const Dims& images, int64_t height, int64_t width) {
  const Shape shape = {images[0].bound, images[1].fixed(), images[2].fixed(), images[3].fixed()};
  const kernels::Window window = internal::resolve_window(use.attrs(), shape, height, width);
  return {window.height, window.width};
}

/// From the first to the last of `count` places that are `step` apart.
int64_t extent(int64_t count, int64_t step) { return (count - 1) * step + 1; }

/// Negative if the last window ends before the input does.
int64_t pad_after(const WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + extent(axis.size, axis.dilation) - axis.input -
         axis.pad_before;
}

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

/// Gives zeros if an input or the result is empty, which `lowering` then need not think of.
std::function<Val(Use&)> unless_empty(const std::function<Val(Use&)>& lowering) {
  return [lowering](Use& use) {
    bool empty = bounds_of(use.output_dims()).elements() == 0;
    for (size_t input = 0; input < use.input_count(); ++input)
      empty = empty || bounds_of(use[input].dims).elements() == 0;
    return empty ? use.builder().full(use.output_dtype(), use.output_dims(), 0) : lowering(use);
  };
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

struct Pooling {
  Pooling(const Use& use, Dims of) : images(std::move(of)) {
    const auto size = internal::spatial_attr(use.attrs(), "ksize");
    slide = resolve_slide(use, images, size[0], size[1]);
    // A window may be far larger than the images. The taps that never meet them are cut off.
    for (WindowAxis& axis : slide) {
      const int64_t before = std::min(axis.pad_before, (axis.output - 1) * axis.stride);
      axis.size = std::min(axis.size - (axis.pad_before - before), axis.input + before);
      axis.pad_before = before;
    }
  }

  static Axes over_all_axes(const Axes& spatial, int64_t others) {
    return {others, spatial[0], spatial[1], others};
  }
  Axes sizes() const { return over_all_axes({slide[0].size, slide[1].size}, 1); }
  Window window() const {
    const Window spatial = forward_window(slide);
    return {over_all_axes(spatial.strides, 1), over_all_axes(spatial.low, 0),
            over_all_axes(spatial.high, 0)};
  }

  /// Whether the windows lie side by side from the first pixel on. Then `tiles` and `untiled` are
  /// there, which XLA fuses with their neighbours where it could not fuse a scatter.
  bool is_tiling() const {
    return std::ranges::all_of(slide, [](const WindowAxis& axis) {
      return axis.pad_before == 0 && (axis.size == axis.stride || axis.output == 1);
    });
  }
  /// Axes 2 and 4 go through one window.
  Dims tile_dims() const {
    return {images[0], slide[0].output, slide[0].size, slide[1].output, slide[1].size, images[3]};
  }
  Val tiles(const Val& x, const Val& fill) const {
    return reshape(pad(x, fill, Dims(4), {0, pad_after(slide[0]), pad_after(slide[1]), 0}),
                   tile_dims());
  }
  Val over_tiles(const Val& pooled) const { return broadcast(pooled, tile_dims(), {0, 1, 3, 5}); }
  Val untiled(const Val& x) const {
    const Dims& d = x.dims;
    return pad(reshape(x, {d[0], d[1] * d[2], d[3] * d[4], d[5]}), scalar_like(x, 0), Dims(4),
               {0, -pad_after(slide[0]), -pad_after(slide[1]), 0});
  }

  /// Divides by the number of each window's taps that are not over padding.
  Val averaged(const Val& pooled) const {
    const auto taps = [&](const WindowAxis& axis, const Dims& dims) {
      const Val start =
          pooled.builder->iota(DType::kInt64, dims, 0) * axis.stride - axis.pad_before;
      return minimum(start + axis.size, axis.input) - maximum(start, 0);
    };
    const Val counts =
        taps(slide[0], {slide[0].output, 1, 1}) * taps(slide[1], {slide[1].output, 1});
    return pooled / convert(counts, pooled.dtype);
  }

  Dims images;
  Slide slide;
};

Val lower_max_pool(Use& use) {
  const Pooling pool(use, use[0].dims);
  return reduce_window(Reduction::kMax, use[0], pool.sizes(), pool.window());
}

Val lower_max_pool_grad(Use& use) {
  const Pooling pool(use, use[0].dims);
  const Val x = widened(use[0]);
  const Val grad = widened(use[2]);
  if (!pool.is_tiling())
    return convert(scatter_to_maxima(x, grad, pool.sizes(), pool.window()), use.output_dtype());
  Builder& builder = use.builder();
  const Val tiles = pool.tiles(x, neutral(builder, Reduction::kMax, x.dtype));
  const Val best = pool.over_tiles(reduce(Reduction::kMax, tiles, {2, 4}));
  const Val tap = builder.iota(DType::kInt32, tiles.dims, 2) * pool.slide[1].size +
                  builder.iota(DType::kInt32, tiles.dims, 4);
  const Val winners = select(equal(tiles, best) | not_equal(tiles, tiles), tap,
                             neutral(builder, Reduction::kMin, DType::kInt32));
  const Val first = pool.over_tiles(reduce(Reduction::kMin, winners, {2, 4}));
  const Val routed = select(equal(tap, first), pool.over_tiles(grad), scalar_like(grad, 0));
  return convert(pool.untiled(routed), use.output_dtype());
}

Val lower_average_pool(Use& use) {
  const Pooling pool(use, use[0].dims);
  const Val sums = reduce_window(Reduction::kSum, widened(use[0]), pool.sizes(), pool.window());
  return convert(pool.averaged(sums), use.output_dtype());
}

Val lower_average_pool_grad(Use& use) {
  const Pooling pool(use, use.output_dims());
  const Val shares = pool.averaged(widened(use[1]));
  if (pool.is_tiling()) return convert(pool.untiled(pool.over_tiles(shares)), use.output_dtype());
  const Window back = backward_window(pool.slide);
  const Val spread = pad(shares, scalar_like(shares, 0), {0, back.low[0], back.low[1], 0},
                         {0, back.high[0], back.high[1], 0},
                         {0, back.input_dilation[0] - 1, back.input_dilation[1] - 1, 0});
  return convert(reduce_window(Reduction::kSum, spread, pool.sizes(), {}), use.output_dtype());
}

}  // namespace

void add_window_lowerings(Lowerings& table) {
  table.add("Conv2D", unless_empty(lower_convolution<false>));
  table.add("Conv2DBackpropInput", unless_empty(lower_input_grad<false>));
  table.add("Conv2DBackpropFilter", unless_empty(lower_filter_grad<false>));
  table.add("DepthwiseConv2dNative", unless_empty(lower_convolution<true>));
  table.add("DepthwiseConv2dNativeBackpropInput", unless_empty(lower_input_grad<true>));
  table.add("DepthwiseConv2dNativeBackpropFilter", unless_empty(lower_filter_grad<true>));
  table.add("MaxPool", unless_empty(lower_max_pool));
  table.add("MaxPoolGrad", unless_empty(lower_max_pool_grad));
  table.add("AvgPool", unless_empty(lower_average_pool));
  table.add("AvgPoolGrad", unless_empty(lower_average_pool_grad));
}

}  // namespace hansa::xla
