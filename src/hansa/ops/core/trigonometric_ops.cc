// Inverse trigonometric and hyperbolic functions, and the logarithm of the gamma function.
#include <cmath>

#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using S = const Symbol&;

/// `std::lgamma` writes to a global, so threads cannot share it.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

std::vector<Symbol> atan2_gradient(const GradientContext& c) {
  const Symbol scaled = c.grad() / (square(c.inputs[0]) + square(c.inputs[1]));
  return {c.inputs[1] * scaled, -c.inputs[0] * scaled};
}

}  // namespace

void register_trigonometric_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view name, auto function, Symbol (*rule)(S, S, S)) {
    ops.add(fmt::format("{}(x: T) -> (y: T)", name),
            unary_op(kInexactTypes, function, {}, chain(rule)));
  };
  add(
      "Asin", [](auto x) { return std::asin(x); },
      [](S x, S, S grad) { return grad * rsqrt(1 - square(x)); });
  add(
      "Acos", [](auto x) { return std::acos(x); },
      [](S x, S, S grad) { return -grad * rsqrt(1 - square(x)); });
  add(
      "Atan", [](auto x) { return std::atan(x); },
      [](S x, S, S grad) { return grad / (1 + square(x)); });
  add(
      "Sinh", [](auto x) { return std::sinh(x); },
      [](S x, S, S grad) { return grad * x.graph().apply("Cosh", {x}); });
  add(
      "Cosh", [](auto x) { return std::cosh(x); },
      [](S x, S, S grad) { return grad * x.graph().apply("Sinh", {x}); });
  add(
      "Asinh", [](auto x) { return std::asinh(x); },
      [](S x, S, S grad) { return grad * rsqrt(square(x) + 1); });
  add(
      "Acosh", [](auto x) { return std::acosh(x); },
      [](S x, S, S grad) { return grad * rsqrt(square(x) - 1); });
  add(
      "Atanh", [](auto x) { return std::atanh(x); },
      [](S x, S, S grad) { return grad / (1 - square(x)); });
  ops.add("Atan2(y: T, x: T) -> (z: T)",
          binary_op(
              kFloatingTypes, [](auto y, auto x) { return std::atan2(y, x); }, {}, atan2_gradient));
  ops.add("Lgamma(x: T) -> (y: T)",
          unary_op(kFloatingTypes, []<typename T>(T x) { return static_cast<T>(log_gamma(x)); }));
}

}  // namespace hansa::internal
