// Pooling and its gradients: along the width and then the height, tap by tap. XLA fuses such slices
// with their neighbours. Its `select_and_scatter` is far slower, and breaks ties in no fixed way.
#include "hansa/backends/xla/lowerings/slide.h"

namespace hansa::xla {
namespace {

using enum Reduction;

/// A longer window is not written tap by tap.
constexpr int64_t kMostTaps = 16;

/// Pooling along one axis of the images.
struct Pass : WindowAxis {
  Pass(const WindowAxis& window, int which) : WindowAxis(window), axis(which) {
    // A window may be far larger than the images. The taps that never meet them are cut off.
    const int64_t before = std::min(pad_before, (output - 1) * stride);
    size = std::min(size - (pad_before - before), input + before);
    pad_before = before;
  }

  Axes along(int64_t value, int64_t others) const {
    Axes values(4, others);
    values[axis] = value;
    return values;
  }

  Val padded(const Val& x, const Val& fill, int64_t low, int64_t high, int64_t gap = 0) const {
    return pad(x, fill, with_dim(Dims(4), axis, low), with_dim(Dims(4), axis, high), along(gap, 0));
  }

  /// What the tap with this number reads in each window.
  Val tap(const Val& x, Reduction how, int64_t number) const {
    const Val all = padded(x, neutral(*x.builder, how, x.dtype), pad_before, pad_after(*this));
    return slice(all, with_dim(Dims(4), axis, number), with_dim(x.dims, axis, output),
                 along(stride, 1));
  }

  /// Where each window's first tap is, if the windows lie along `place` of `dims`.
  Val starts(Builder& builder, const Dims& dims, int64_t place) const {
    return builder.iota(DType::kInt64, dims, place) * stride - pad_before;
  }

  Val pooled(const Val& x, Reduction how) const {
    if (size > kMostTaps) {
      return reduce_window(how, x, along(size, 1),
                           {along(stride, 1), along(pad_before, 0),
                            along(std::max<int64_t>(pad_after(*this), 0), 0)});
    }
    Val result = tap(x, how, 0);
    for (int64_t number = 1; number < size; ++number)
      result = apply(how == kMax ? "maximum" : "add", {result, tap(x, how, number)});
    return result;
  }

  /// Divides by the number of each window's taps that are not over padding.
  Val averaged(const Val& sums) const {
    const Val first = starts(*sums.builder, {output}, 0);
    const Val counts = minimum(first + size, input) - maximum(first, 0);
    return sums / broadcast(convert(counts, sums.dtype), sums.dims, {axis});
  }

  /// Gives each input the sum of the `shares` of its windows.
  Val spread(const Val& shares) const {
    const Val zero = scalar_like(shares, 0);
    if (size == stride || output == 1) {
      const Val own = expanded(shares, axis + 1);
      const Val all = broadcast_to(own, with_dim(own.dims, axis + 1, size));
      return padded(reshape(all, with_dim(shares.dims, axis, output * size)), zero, -pad_before,
                    -pad_after(*this));
    }
    const Val apart = padded(shares, zero, size - 1 - pad_before,
                             input + pad_before - extent(output, stride), stride - 1);
    return Pass({.input = input + size - 1, .output = input, .size = size}, axis)
        .pooled(apart, kSum);
  }

  /// Adds each window's gradient at its first maximum, or its first NaN.
  Val routed(const Val& x, const Val& grad) const {
    const Val best = pooled(x, kMax);
    if (size > kMostTaps) return routed_at_once(x, best, grad);
    const Val zero = scalar_like(grad, 0);
    Val left = grad;
    Val total;
    for (int64_t number = 0; number < size; ++number) {
      Val wins = reaches(tap(x, kMax, number), best);
      if (number < pad_before) wins = wins & (starts(*x.builder, best.dims, axis) + number >= 0);
      const int64_t low = number - pad_before;
      const Val share =
          padded(or_zero(wins, left), zero, low, input - low - extent(output, stride), stride - 1);
      total = number == 0 ? share : total + share;
      left = select(wins, zero, left);
    }
    return total;
  }

  /// Holds every window against every input, which suits windows that are long and few.
  Val routed_at_once(const Val& x, const Val& best, const Val& grad) const {
    Builder& builder = *x.builder;
    const Val inputs = expanded(x, axis);
    const Dims pairs = with_dim(inputs.dims, axis, output);
    const auto per_window = [&](const Val& value) { return expanded(value, axis + 1); };
    const Val taps = builder.iota(DType::kInt64, pairs, axis + 1) - starts(builder, pairs, axis);
    const Val wins = is_below(taps, size) & reaches(inputs, per_window(best));
    const Val first = reduce(kMin, select(wins, taps, builder.size(size, taps.dtype)), {axis + 1});
    return reduce(kSum, or_zero(equal(taps, per_window(first)), per_window(grad)), {axis});
  }

  /// What `values` has at each window's first maximum, or its first NaN.
  Val picked(const Val& x, const Val& values) const {
    const Val best = pooled(x, kMax);
    Val result = tap(values, kSum, size - 1);
    for (int64_t number = size - 1; number-- > 0;) {
      Val wins = reaches(tap(x, kMax, number), best);
      if (number < pad_before) wins = wins & (starts(*x.builder, best.dims, axis) + number >= 0);
      result = select(wins, tap(values, kSum, number), result);
    }
    return result;
  }

  static Val reaches(const Val& x, const Val& best) { return equal(x, best) | not_equal(x, x); }

  int axis;
};

/// The height, then the width.
std::array<Pass, 2> passes(const Use& use, const Dims& images) {
  const auto size = internal::spatial_attr(use.attrs(), "ksize");
  const Slide slide = resolve_slide(use, images, size[0], size[1]);
  return {Pass(slide[0], 1), Pass(slide[1], 2)};
}

Val lower_max_pool(Use& use) {
  const auto [down, across] = passes(use, use[0].dims);
  return down.pooled(across.pooled(use[0], kMax), kMax);
}

/// The first maximum in row-major order is the first one of the first row that has one.
Val lower_max_pool_grad(Use& use) {
  const auto [down, across] = passes(use, use[0].dims);
  const Val by_row = down.routed(across.pooled(use[0], kMax), widened(use[2]));
  return convert(across.routed(use[0], by_row), use.output_dtype());
}

Val lower_max_pool_grad_grad(Use& use) {
  const auto [down, across] = passes(use, use[0].dims);
  return down.picked(across.pooled(use[0], kMax), across.picked(use[0], use[2]));
}

Val lower_average_pool(Use& use) {
  Val x = widened(use[0]);
  for (const Pass& pass : passes(use, x.dims)) x = pass.averaged(pass.pooled(x, kSum));
  return convert(x, use.output_dtype());
}

Val lower_average_pool_grad(Use& use) {
  const auto [down, across] = passes(use, use.output_dims());
  const Val shares = down.averaged(across.averaged(widened(use[1])));
  return convert(down.spread(across.spread(shares)), use.output_dtype());
}

}  // namespace

void add_pooling_lowerings(Lowerings& table) {
  table.add("MaxPool", unless_empty(lower_max_pool));
  table.add("MaxPoolGrad", unless_empty(lower_max_pool_grad));
  table.add("MaxPoolGradGrad", unless_empty(lower_max_pool_grad_grad));
  table.add("AvgPool", unless_empty(lower_average_pool));
  table.add("AvgPoolGrad", unless_empty(lower_average_pool_grad));
}

}  // namespace hansa::xla
