// Elementwise functions beyond those of plain arithmetic: trigonometry, logarithms, activations.
#include <cmath>
#include <numbers>

#include "hansa/backends/cpu/kernels/error_function.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using S = const Symbol&;

// For complex numbers too, these forms keep the precision of a small result.
constexpr auto kExpm1 = []<typename T>(T z) {
  if constexpr (kIsComplex<T>) {
    const auto sine = std::sin(z.imag() / 2);
    return T(std::expm1(z.real()) * std::cos(z.imag()) - 2 * sine * sine,
             std::exp(z.real()) * std::sin(z.imag()));
  } else {
    return std::expm1(z);
  }
};
constexpr auto kLog1p = []<typename T>(T z) {
  if constexpr (kIsComplex<T>) {
    if (std::abs(z) > 0.5F) return std::log(T(1) + z);
    return T(std::log1p(2 * z.real() + std::norm(z)) / 2, std::arg(T(1) + z));
  } else {
    return std::log1p(z);
  }
};

Symbol apply(std::string_view op, S x) { return x.graph().apply(op, {x}); }

Symbol erf_slope(S x) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)); }

OpDef erfc_op() {
  OpDef op = unary_op(
      kFloatingTypes, [](auto x) { return std::erfc(x); }, {},
      chain([](S x, S, S grad) { return -grad * erf_slope(x); }));
  op.prepare = [plain = op.prepare](const OpCall& call) -> Kernel {
    if (call.dtype(0) != DType::kFloat32) return plain(call);
    return {[](const KernelContext& c) {
              kernels::erfc(c.in<float>(0), c.out<float>(), c.output().size());
            },
            {{0, 0}}};
  };
  return op;
}

template <typename T>
void leaky_relu(const KernelContext& c, float alpha) {
  for (size_t index = 0; index < c.output().size(); ++index) {
    const Arithmetic<T> x = c.in<T>(0)[index];
    c.out<T>()[index] = static_cast<T>(x > 0 ? x : x * alpha);
  }
}

Kernel prepare_leaky_relu(const OpCall& call) {
  const auto run =
      dispatch(kFloatingTypes, call.dtype(0), []<typename T>() { return &leaky_relu<T>; });
  return {[run, alpha = call.attr<float>("alpha")](const KernelContext& c) { run(c, alpha); },
          {{0, 0}}};
}

void register_activations(OpRegistry& ops) {
  const auto add = [&](std::string_view name, OpDef op) {
    ops.add(fmt::format("{}(features: T) -> (activations: T)", name), std::move(op));
  };
  add("Elu", unary_op(
                 kFloatingTypes, [](auto x) { return x < 0 ? std::expm1(x) : x; }, {},
                 chain([](S, S y, S grad) { return grad * minimum(y + 1, 1); })));
  // This form neither overflows nor loses a small result.
  add("Softplus",
      unary_op(
          kFloatingTypes,
          []<typename T>(T x) { return kMaximum(x, T(0)) + std::log1p(std::exp(-std::abs(x))); },
          {}, chain([](S x, S, S grad) { return grad * sigmoid(x); })));
  add("LeakyRelu", {.defaults = {{"alpha", 0.2F}, {"T", DType::kFloat32}},
                    .accepts = is_floating,
                    .infer = infer_like_input,
                    .prepare = prepare_leaky_relu,
                    .gradient = [](const GradientContext& c) {
                      const float alpha = get_attr<float>(c.attrs, "alpha");
                      return std::vector{where(c.inputs[0] > 0, c.grad(), c.grad() * alpha)};
                    }});
}

/// These are zero where their first operand is, whatever the second.
void register_guarded_products(OpRegistry& ops) {
  const auto add = [&](std::string_view name, auto function, GradientRule gradient) {
    ops.add(fmt::format("{}(x: T, y: T) -> (z: T)", name),
            binary_op(kInexactTypes, function, {}, std::move(gradient)));
  };
  // Each is `x * g(y)`, and `slope(x, y)` is its derivative in `y`.
  const auto rule = [](const char* op, Symbol (*slope)(S x, S y)) -> GradientRule {
    return [=](const GradientContext& c) {
      const Symbol used = cast(not_equal(c.inputs[0], 0), c.inputs[0].dtype());
      return std::vector{c.grad() * c.graph().apply(op, {used, c.inputs[1]}),
                         c.grad() * slope(c.inputs[0], c.inputs[1])};
    };
  };
  add(
      "Xdivy", []<typename T>(T x, T y) { return x == T(0) ? x : x / y; },
      rule("Xdivy", [](S x, S y) {
        return x.graph().apply("Xdivy", {-x, square(y)});
      }));
  add(
      "Xlogy", []<typename T>(T x, T y) { return x == T(0) ? x : x * std::log(y); },
      rule("Xlogy", [](S x, S y) {
        return x.graph().apply("Xdivy", {x, y});
      }));
  add(
      "Xlog1py", []<typename T>(T x, T y) { return x == T(0) ? x : x * kLog1p(y); },
      rule("Xlog1py", [](S x, S y) {
        return x.graph().apply("Xdivy", {x, y + 1});
      }));
}

}  // namespace

void register_special_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view name, auto types, auto function, Symbol (*rule)(S, S, S)) {
    ops.add(fmt::format("{}(x: T) -> (y: T)", name), unary_op(types, function, {}, chain(rule)));
  };
  add(
      "Sin", kInexactTypes, [](auto x) { return std::sin(x); },
      [](S x, S, S grad) { return grad * apply("Cos", x); });
  add(
      "Cos", kInexactTypes, [](auto x) { return std::cos(x); },
      [](S x, S, S grad) { return -grad * apply("Sin", x); });
  add(
      "Tan", kInexactTypes, [](auto x) { return std::tan(x); },
      [](S, S y, S grad) { return grad * (1 + square(y)); });
  add("Expm1", kInexactTypes, kExpm1, [](S x, S, S grad) { return grad * exp(x); });
  add("Log1p", kInexactTypes, kLog1p, [](S x, S, S grad) { return grad / (1 + x); });
  add(
      "Erf", kFloatingTypes, [](auto x) { return std::erf(x); },
      [](S x, S, S grad) { return grad * erf_slope(x); });
  ops.add("Erfc(x: T) -> (y: T)", erfc_op());
  register_activations(ops);
  register_guarded_products(ops);
}

}  // namespace hansa::internal
