#include "hansa/backends/cpu/kernels/row_norm.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/backends/cpu/kernels/workspace.h"
#include "hansa/base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/row_norm.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

/// Of `term(offset, lanes)` over a row. A row may be a whole image, so stretches add up in double.
template <typename Term>
HWY_INLINE float mean_of(size_t count, const Term& term) {
  constexpr size_t kStep = 4 * kLanes, kStretch = 64 * kStep;
  double total = 0;
  for (size_t at = 0; at < count;) {
    const size_t end = std::min(count, at + kStretch);
    Vector a = zeros(), b = zeros(), c = zeros(), d = zeros();
    for (; at + kStep <= end; at += kStep) {
      a = hn::Add(a, term(at, Whole()));
      b = hn::Add(b, term(at + kLanes, Whole()));
      c = hn::Add(c, term(at + 2 * kLanes, Whole()));
      d = hn::Add(d, term(at + 3 * kLanes, Whole()));
    }
    for (; at < end; at += kLanes) {
      const Part part(std::min(kLanes, end - at));
      a = hn::Add(a, hn::IfThenElseZero(part.mask(), term(at, part)));
    }
    total += sum_lanes(hn::Add(hn::Add(a, b), hn::Add(c, d)));
  }
  return static_cast<float>(total / static_cast<double>(count));
}

/// One row, with its mean taken off and divided by its deviation.
class NormalRow {
 public:
  HWY_INLINE NormalRow(const RowNorm& norm, const float* x) : x_(x) {
    if (norm.centered) {
      mean_ = splat(mean_of(norm.columns,
                            [x](size_t at, auto lanes) HWY_ATTR { return lanes.load(x + at); }));
    }
    const float variance = mean_of(norm.columns, [this](size_t at, auto lanes) HWY_ATTR {
      const Vector centred = hn::Sub(lanes.load(x_ + at), mean_);
      return hn::Mul(centred, centred);
    });
    precision_ = splat(1 / std::sqrt(variance + norm.epsilon));
  }

  template <typename Lanes>
  HWY_INLINE Vector load(size_t at, const Lanes& lanes) const {
    return hn::Mul(hn::Sub(lanes.load(x_ + at), mean_), precision_);
  }
  HWY_INLINE Vector precision() const { return precision_; }

 private:
  const float* x_;
  Vector mean_ = zeros();
  Vector precision_ = zeros();
};

HWY_FLATTEN void forward(const RowNorm norm, const float* x, const float* scale,
                         const float* offset, float* out) {
  for (size_t row = 0; row < norm.rows; ++row, x += norm.columns, out += norm.columns) {
    const NormalRow normal(norm, x);
    for_each_vector(norm.columns, [=](size_t at, auto lanes) HWY_ATTR {
      lanes.store(
          hn::MulAdd(normal.load(at, lanes), lanes.load(scale + at), lanes.load(offset + at)),
          out + at);
    });
  }
}

/// `sums` is null, or has the scale's gradient and then the offset's, to which this adds.
HWY_FLATTEN void backward(const RowNorm norm, const float* x, const float* scale, const float* grad,
                          float* x_grad, float* sums) {
  const size_t count = norm.columns;
  for (size_t row = 0; row < norm.rows; ++row, x += count, grad += count, x_grad += count) {
    const NormalRow normal(norm, x);
    const auto scaled = [=](size_t at, auto lanes) HWY_ATTR {
      return hn::Mul(lanes.load(grad + at), lanes.load(scale + at));
    };
    const Vector shift = splat(norm.centered ? mean_of(count, scaled) : 0);
    const Vector stretch = splat(mean_of(count, [=](size_t at, auto lanes) HWY_ATTR {
      return hn::Mul(scaled(at, lanes), normal.load(at, lanes));
    }));
    for_each_vector(count, [=](size_t at, auto lanes) HWY_ATTR {
      const Vector value = normal.load(at, lanes), given = lanes.load(grad + at);
      const Vector direct = hn::NegMulAdd(value, stretch, hn::Sub(scaled(at, lanes), shift));
      lanes.store(hn::Mul(direct, normal.precision()), x_grad + at);
      if (sums == nullptr) return;
      lanes.store(hn::MulAdd(given, value, lanes.load(sums + at)), sums + at);
      lanes.store(hn::Add(given, lanes.load(sums + count + at)), sums + count + at);
    });
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {
namespace {

// The parameters' gradients are summed by bands, so threads change no bit.
constexpr size_t kBand = 64;

/// Calls `body(band, its rows, the offset of its first element)`.
template <typename Body>
void for_each_band(const RowNorm& norm, const Body& body) {
  if (norm.columns == 0) return;
  share(norm.rows, 1 + 30'000 / norm.columns, kBand, [&](size_t first, size_t count) {
    for (size_t row = first; row < first + count; row += kBand) {
      RowNorm band = norm;
      band.rows = std::min(kBand, first + count - row);
      body(row / kBand, band, row * norm.columns);
    }
  });
}

}  // namespace

HWY_EXPORT(forward);
HWY_EXPORT(backward);

void normalize_rows(const RowNorm& norm, const float* x, const float* scale, const float* offset,
                    float* out) {
  for_each_band(norm, [&](size_t, const RowNorm& band, size_t at) {
    HWY_DYNAMIC_DISPATCH(forward)(band, x + at, scale, offset, out + at);
  });
}

void normalize_rows_backward(const RowNorm& norm, const float* x, const float* scale,
                             const float* grad, float* x_grad, float* scale_grad,
                             float* offset_grad) {
  const size_t bands = (norm.rows + kBand - 1) / kBand;
  const size_t width = scale_grad == nullptr ? 0 : 2 * norm.columns;
  const Workspace sums((bands + 1) * width);
  std::fill_n(sums.data(), bands * width, 0.0F);
  for_each_band(norm, [&](size_t index, const RowNorm& band, size_t at) {
    float* const own = width == 0 ? nullptr : sums.data() + index * width;
    HWY_DYNAMIC_DISPATCH(backward)(band, x + at, scale, grad + at, x_grad + at, own);
  });
  if (width == 0) return;
  float* const totals = sums.data() + bands * width;
  sum_rows(sums.data(), bands, width, totals);
  std::copy_n(totals, norm.columns, scale_grad);
  std::copy_n(totals + norm.columns, norm.columns, offset_grad);
}

}  // namespace hansa::kernels
#endif
