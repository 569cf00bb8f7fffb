#include "hansa/backends/cpu/kernels/winograd.h"

#include <array>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/rounding-inl.h"
#include "hansa/backends/cpu/kernels/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

using winograd::Form;
using winograd::Pixels;

/// Along both axes. The loops stay rolled: unrolled, they would spill as much, and be far longer.
template <Form kForm, winograd::AxisMatrix AxisMatrices::*kWhich, bool kToPoints>
struct Square {
  using Down = AxisTransform<kForm, kWhich, kToPoints>;
  using Across = AxisTransform<winograd::width_rule(kForm), kWhich, kToPoints>;

  template <typename Load, typename Store>
  static HWY_INLINE void apply(const Load& load_column, const Store& store_row) {
    Vector middle[Down::kOut][Across::kIn];
    for (size_t column = 0; column < Across::kIn; ++column) {
      Vector x[Down::kIn], y[Down::kOut];
      load_column(column, x);
      Down::apply(x, y);
      HANSA_UNROLL
      for (size_t row = 0; row < Down::kOut; ++row) middle[row][column] = y[row];
    }
    for (size_t row = 0; row < Down::kOut; ++row) {
      Vector x[Across::kIn], y[Across::kOut];
      HANSA_UNROLL
      for (size_t column = 0; column < Across::kIn; ++column) x[column] = middle[row][column];
      Across::apply(x, y);
      store_row(row, y);
    }
  }
};

template <typename Transform>
HWY_FLATTEN void to_points(const Pixels<const float> given, bool rounds, float* points,
                           size_t stride) {
  constexpr size_t kIn = Transform::Down::kIn, kWidth = Transform::Across::kIn;
  constexpr size_t kOut = Transform::Across::kOut;
  const Pixels<const float> from = given;
  for_each_vector(from.count, [&](size_t c, auto lanes) HWY_ATTR {
    float* to = points + c;
    Transform::apply(
        [&](size_t column, Vector(&x)[kIn]) HWY_ATTR {
          HANSA_UNROLL
          for (size_t row = 0; row < kIn; ++row)
            x[row] = in_register(lanes.load(from.at[row * kWidth + column] + from.offset + c));
          if (!rounds) return;
          HANSA_UNROLL
          for (Vector& value : x) value = rounded(value);
        },
        [&](size_t, const Vector(&y)[kOut]) HWY_ATTR {
          HANSA_UNROLL
          for (size_t column = 0; column < kOut; ++column, to += stride) store(y[column], to);
        });
  });
}

template <typename Transform>
HWY_FLATTEN void to_pixels(const float* points, size_t stride, const winograd::Finish& wanted,
                           const Pixels<float> given) {
  constexpr size_t kIn = Transform::Down::kIn, kWidth = Transform::Across::kIn;
  constexpr size_t kOut = Transform::Across::kOut;
  const winograd::Finish finish = wanted;
  const Pixels<float> to = given;
  for_each_vector(to.count, [&](size_t c, auto lanes) HWY_ATTR {
    const size_t at = to.offset + c;
    Transform::apply(
        [&](size_t column, Vector(&x)[kIn]) HWY_ATTR {
          HANSA_UNROLL
          for (size_t row = 0; row < kIn; ++row)
            x[row] = in_register(load(points + (row * kWidth + column) * stride + c));
        },
        [&](size_t row, Vector(&y)[kOut]) HWY_ATTR {
          if (finish.addends != nullptr) {
            HANSA_UNROLL
            for (size_t i = 0; i < kOut; ++i)
              y[i] = hn::Add(y[i], lanes.load(finish.addends[row * kOut + i] + at));
          }
          if (finish.bias != nullptr) {
            HANSA_UNROLL
            for (Vector& value : y) value = hn::Add(value, lanes.load(finish.bias + at));
          }
          if (finish.activation == Activation::kRelu) {
            HANSA_UNROLL
            for (Vector& value : y) value = relu(value);
          }
          HANSA_UNROLL
          for (size_t i = 0; i < kOut; ++i) lanes.store(y[i], to.at[row * kOut + i] + at);
        });
  });
}

template <Form kForm>
constexpr winograd::Transforms transforms() {
  winograd::Transforms all{to_points<Square<kForm, &AxisMatrices::input, true>>,
                           to_points<Square<kForm, &AxisMatrices::filter, true>>,
                           to_points<Square<kForm, &AxisMatrices::output, true>>,
                           nullptr,
                           to_pixels<Square<kForm, &AxisMatrices::filter, false>>,
                           to_pixels<Square<kForm, &AxisMatrices::output, false>>};
  if constexpr (winograd::kMatrices<kForm>.stride > 1)
    all.to_input = to_pixels<Square<kForm, &AxisMatrices::input, false>>;
  return all;
}

winograd::Transforms find_transforms(Form form) {
  constexpr std::array kAll = {transforms<Form::kFourOfThree>(), transforms<Form::kTwoOfFive>(),
                               transforms<Form::kFourOfFive>(),
                               transforms<Form::kFourOfThreeStrided>()};
  return kAll[static_cast<size_t>(form)];
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(find_transforms);

winograd::Transforms winograd::transforms_of(Form form) {
  return HWY_DYNAMIC_DISPATCH(find_transforms)(form);
}

}  // namespace hansa::kernels
#endif
