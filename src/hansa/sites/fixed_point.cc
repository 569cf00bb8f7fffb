#include "hansa/sites/fixed_point.h"

#include <cmath>

#include "hansa/tensor/convert.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::sites {
namespace {

constexpr double kStepsPerUnit = 0x1p32;
/// Half of an int64's range, which leaves room for rounding.
constexpr double kLargestTotal = 0x1p62;

}  // namespace

TensorSpec fixed_point_spec(const TensorSpec& spec) {
  if (!is_floating(spec.dtype)) return spec;
  return {DType::kInt64, spec.shape.is_scalar() ? Shape{2} : spec.shape};
}

void check_fixed_point_range(const Tensor& values, size_t summands) {
  if (!is_floating(values.dtype())) return;
  const double largest = kLargestTotal / static_cast<double>(summands) /
                         (values.shape().is_scalar() ? 1 : kStepsPerUnit);
  dispatch(kFloatingTypes, values.dtype(), [&]<typename T>() {
    for (const T element : values.values<T>()) {
      if (std::abs(convert<double>(element)) <= largest) continue;
      throw ExecutionError(
          "a {} holds {}, but a masked sum of {} sites takes at most {:.3g}; if training has "
          "diverged, try a lower learning rate",
          values.spec(), convert<double>(element), summands, largest);
    }
  });
}

Tensor to_fixed_point(const Tensor& values) {
  if (!is_floating(values.dtype())) return values;
  Tensor steps(DType::kInt64, fixed_point_spec(values.spec()).shape);
  int64_t* next = steps.mutable_data<int64_t>();
  dispatch(kFloatingTypes, values.dtype(), [&]<typename T>() {
    for (const T element : values.values<T>()) {
      auto number = convert<double>(element);
      if (values.shape().is_scalar()) {
        *next++ = std::llround(std::trunc(number));
        number -= std::trunc(number);
      }
      *next++ = std::llround(number * kStepsPerUnit);
    }
  });
  return steps;
}

Tensor from_fixed_point(const Tensor& total, const TensorSpec& spec) {
  if (!is_floating(spec.dtype)) return total;
  Tensor values(spec.dtype, spec.shape);
  const int64_t* next = total.data<int64_t>();
  dispatch(kFloatingTypes, spec.dtype, [&]<typename T>() {
    for (T& element : values.mutable_values<T>()) {
      const double whole = spec.shape.is_scalar() ? static_cast<double>(*next++) : 0;
      element = convert<T>(whole + static_cast<double>(*next++) / kStepsPerUnit);
    }
  });
  return values;
}

}  // namespace hansa::sites
