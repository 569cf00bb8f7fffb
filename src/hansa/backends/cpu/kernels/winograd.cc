#include "hansa/backends/cpu/kernels/winograd.h"

#include <array>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

using winograd::Square;

// Polynomials are evaluated at 0, at plus and minus each of these, and at infinity. Near 1 and
// exact in few bits, they lose much less precision than the usual 1 and 2.
constexpr float kA = 0.625f;
constexpr float kB = 1.5f;

constexpr float power(float x, size_t exponent) {
  return exponent == 0 ? 1 : x * power(x, exponent - 1);
}

HWY_INLINE Vector plus_scaled(Vector sum, float factor, Vector x) {
  return hn::MulAdd(splat(factor), x, sum);
}

// Each transform maps kIn values along one axis to kOut.

/// Row by row, the coefficients of the polynomial that vanishes at all the finite points but one.
struct Input {
  static constexpr size_t kIn = 6, kOut = 6;

  static HWY_INLINE void apply(const Vector (&x)[kIn], Vector (&y)[kOut]) {
    constexpr float kSum = kA * kA + kB * kB, kProduct = kA * kA * kB * kB;
    y[0] = plus_scaled(plus_scaled(x[4], -kSum, x[2]), kProduct, x[0]);
    y[5] = plus_scaled(plus_scaled(x[5], -kSum, x[3]), kProduct, x[1]);
    HANSA_UNROLL
    for (size_t pair = 0; pair < 2; ++pair) {
      const float own = pair == 0 ? kA : kB, other = pair == 0 ? kB : kA;
      const Vector even = plus_scaled(x[4], -other * other, x[2]);
      const Vector odd = plus_scaled(x[3], -other * other, x[1]);
      y[1 + 2 * pair] = plus_scaled(even, own, odd);
      y[2 + 2 * pair] = plus_scaled(even, -own, odd);
    }
  }
};

/// One over the product of a point's distances from the others.
constexpr float weight_of(size_t point) {
  constexpr double kA2 = double{kA} * kA, kB2 = double{kB} * kB;
  if (point == 5) return 1;
  return static_cast<float>(1 / (point == 0  ? kA2 * kB2
                                 : point < 3 ? 2 * kA2 * (kA2 - kB2)
                                             : 2 * kB2 * (kB2 - kA2)));
}

/// The polynomial with these coefficients at each point, perhaps times the point's weight.
template <size_t kCount, bool kWeighted>
struct Evaluate {
  static constexpr size_t kIn = kCount, kOut = 6;

  static HWY_INLINE void apply(const Vector (&x)[kIn], Vector (&y)[kOut]) {
    y[0] = x[0];
    y[5] = x[kIn - 1];
    HANSA_UNROLL
    for (size_t pair = 0; pair < 2; ++pair) {
      const float point = pair == 0 ? kA : kB;
      Vector parts[2] = {x[0], x[1]};
      HANSA_UNROLL
      for (size_t k = 2; k < kIn; ++k)
        parts[k % 2] = plus_scaled(parts[k % 2], power(point, k - k % 2), x[k]);
      y[1 + 2 * pair] = plus_scaled(parts[0], point, parts[1]);
      y[2 + 2 * pair] = plus_scaled(parts[0], -point, parts[1]);
    }
    HANSA_UNROLL
    for (size_t i = 0; i < (kWeighted ? 5 : 0); ++i) y[i] = hn::Mul(y[i], splat(weight_of(i)));
  }
};

/// The transpose of `Evaluate`.
template <size_t kCount, bool kWeighted>
struct Gather {
  static constexpr size_t kIn = 6, kOut = kCount;

  static HWY_INLINE void apply(const Vector (&x)[kIn], Vector (&y)[kOut]) {
    const Vector at_a[2] = {hn::Add(x[1], x[2]), hn::Sub(x[1], x[2])};
    const Vector at_b[2] = {hn::Add(x[3], x[4]), hn::Sub(x[3], x[4])};
    const auto weight = [](size_t point) { return kWeighted ? weight_of(point) : 1; };
    HANSA_UNROLL
    for (size_t k = 0; k < kOut; ++k) {
      const Vector ends = k == 0 ? hn::Mul(x[0], splat(weight(0))) : k + 1 == kOut ? x[5] : zeros();
      y[k] = plus_scaled(plus_scaled(ends, weight(1) * power(kA, k), at_a[k % 2]),
                         weight(3) * power(kB, k), at_b[k % 2]);
    }
  }
};

/// Along both axes. The loops stay rolled: unrolled, they would spill as much, and be far longer.
template <typename Transform, typename Load, typename Store>
HWY_INLINE void transform(const Load& load_at, const Store& store_at) {
  constexpr size_t kIn = Transform::kIn, kOut = Transform::kOut;
  Vector middle[kOut][kIn];
  for (size_t column = 0; column < kIn; ++column) {
    Vector x[kIn], y[kOut];
    HANSA_UNROLL
    for (size_t row = 0; row < kIn; ++row) x[row] = load_at(row, column);
    Transform::apply(x, y);
    HANSA_UNROLL
    for (size_t row = 0; row < kOut; ++row) middle[row][column] = y[row];
  }
  for (size_t row = 0; row < kOut; ++row) {
    Vector y[kOut];
    Transform::apply(middle[row], y);
    HANSA_UNROLL
    for (size_t column = 0; column < kOut; ++column) store_at(row, column, y[column]);
  }
}

HWY_INLINE bool exists(const Square& square, int64_t row, int64_t column) {
  return row >= square.top && row < square.bottom && column >= square.left && column < square.right;
}

HWY_INLINE int64_t offset(const Square& square, int64_t row, int64_t column) {
  return square.origin + row * square.row_stride + column * square.column_stride;
}

template <typename Transform>
HWY_FLATTEN void to_points(const float* image, const Square square, float* points, size_t stride) {
  for_each_vector(square.channels, [&](int64_t c, auto lanes) HWY_ATTR {
    transform<Transform>(
        [&](size_t row, size_t column) HWY_ATTR {
          return exists(square, row, column) ? lanes.load(image + (offset(square, row, column) + c))
                                             : zeros();
        },
        [&](size_t row, size_t column, Vector value) HWY_ATTR {
          lanes.store(value, points + (row * winograd::kSide + column) * stride + c);
        });
  });
}

template <typename Transform>
HWY_FLATTEN void from_points(const float* points, size_t stride, const float* bias,
                             Activation activation, const Square square, float* image) {
  for_each_vector(square.channels, [&](int64_t c, auto lanes) HWY_ATTR {
    const Vector shift = bias == nullptr ? zeros() : lanes.load(bias + c);
    transform<Transform>(
        [&](size_t row, size_t column)
            HWY_ATTR { return lanes.load(points + (row * winograd::kSide + column) * stride + c); },
        [&](size_t row, size_t column, Vector value) HWY_ATTR {
          if (!exists(square, row, column)) return;
          value = hn::Add(value, shift);
          lanes.store(activation == Activation::kRelu ? relu(value) : value,
                      image + (offset(square, row, column) + c));
        });
  });
}

void input_points(const float* image, const Square& square, float* points, size_t stride) {
  to_points<Input>(image, square, points, stride);
}

void evaluated_points(int64_t count, const float* from, const Square& square, float* points,
                      size_t stride) {
  // Filters have odd sides, and tiles of outputs even ones.
  constexpr std::array kByCount = {to_points<Evaluate<2, false>>, to_points<Evaluate<3, true>>,
                                   to_points<Evaluate<4, false>>, to_points<Evaluate<5, true>>};
  kByCount[count - 2](from, square, points, stride);
}

void gathered_points(int64_t count, const float* points, size_t stride, const float* bias,
                     Activation activation, const Square& square, float* to) {
  constexpr std::array kByCount = {from_points<Gather<2, false>>, from_points<Gather<3, true>>,
                                   from_points<Gather<4, false>>, from_points<Gather<5, true>>};
  kByCount[count - 2](points, stride, bias, activation, square, to);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(input_points);
HWY_EXPORT(evaluated_points);
HWY_EXPORT(gathered_points);

void winograd::from_input(const float* image, const Square& square, float* points, size_t stride) {
  HWY_DYNAMIC_DISPATCH(input_points)(image, square, points, stride);
}

void winograd::from_filter(int64_t side, const float* filter, const Square& square, float* points,
                           size_t stride) {
  HWY_DYNAMIC_DISPATCH(evaluated_points)(side, filter, square, points, stride);
}

void winograd::from_output_grad(int64_t side, const float* image, const Square& square,
                                float* points, size_t stride) {
  HWY_DYNAMIC_DISPATCH(evaluated_points)(outputs(side), image, square, points, stride);
}

void winograd::to_output(int64_t side, const float* points, size_t stride, const float* bias,
                         Activation activation, const Square& square, float* image) {
  HWY_DYNAMIC_DISPATCH(gathered_points)
  (outputs(side), points, stride, bias, activation, square, image);
}

void winograd::to_filter_grad(int64_t side, const float* points, size_t stride,
                              const Square& square, float* filter) {
  HWY_DYNAMIC_DISPATCH(gathered_points)
  (side, points, stride, nullptr, Activation::kNone, square, filter);
}

}  // namespace hansa::kernels
#endif
