// Rounding, and division that rounds.
#include <cmath>

#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

/// It has the sign of `a`.
constexpr auto kTruncateMod = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) throw ExecutionError("integer division of {} by zero", a);
    // The lowest value over -1 would trap.
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

/// Whether truncating a quotient, which left this remainder, has rounded it up.
template <typename T>
bool rounded_up(T remainder, T divisor) {
  return remainder != 0 && (remainder > 0) != (divisor > 0);
}

/// It has the sign of `b`.
constexpr auto kFloorMod = []<typename T>(T a, T b) -> T {
  const T remainder = kTruncateMod(a, b);
  return rounded_up(remainder, b) ? remainder + b : remainder;
};

constexpr auto kTruncateDiv = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>)
    return kDivide(a, b);
  else
    return std::trunc(a / b);
};

constexpr auto kFloorDiv = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kDivide(a, b) - (rounded_up(kTruncateMod(a, b), b) ? 1 : 0);
  } else {
    return std::floor(a / b);
  }
};

/// Halves go to the even neighbour.
constexpr auto kRound = []<typename T>(T x) -> T {
  if constexpr (std::is_integral_v<T>)
    return x;
  else
    return std::nearbyint(x);
};

/// The remainder is `x - y * quotient(x, y)`.
GradientRule remainder_gradient(const char* quotient) {
  return [quotient](const GradientContext& c) {
    return std::vector{c.grad(), -c.grad() * c.graph().apply(quotient, {c.inputs[0], c.inputs[1]})};
  };
}

}  // namespace

void register_rounding_ops(OpRegistry& ops) {
  const auto unary = [&](std::string_view name, auto types, auto function) {
    ops.add(fmt::format("{}(x: T) -> (y: T)", name), unary_op(types, function, {}, no_gradient));
  };
  unary("Floor", kFloatingTypes, [](auto x) { return std::floor(x); });
  unary("Ceil", kFloatingTypes, [](auto x) { return std::ceil(x); });
  unary("Rint", kFloatingTypes, kRound);
  unary("Round", kFloatingTypes + kSignedTypes, kRound);

  const auto binary = [&](std::string_view name, auto function, GradientRule gradient) {
    ops.add(fmt::format("{}(x: T, y: T) -> (z: T)", name),
            binary_op(kRealTypes, function, {}, std::move(gradient)));
  };
  binary("FloorDiv", kFloorDiv, no_gradient);
  binary("TruncateDiv", kTruncateDiv, no_gradient);
  binary("FloorMod", kFloorMod, remainder_gradient("FloorDiv"));
  binary("TruncateMod", kTruncateMod, remainder_gradient("TruncateDiv"));
  binary("Mod", kTruncateMod, remainder_gradient("TruncateDiv"));
}

}  // namespace hansa::internal
