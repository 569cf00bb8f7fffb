// Powers, logarithms, trigonometry and activations with their gradients, and complex numbers.
#include "hansa/backends/xla/hlo/syntax.h"
#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

using X = const Val&;

constexpr double kSeluScale = 1.0507009873554804934;
/// What Selu tends to, negated, far below zero.
constexpr double kSeluFloor = 1.7580993408473768599;

/// Each op of a graph, and the one of StableHLO that is the same.
constexpr std::pair<const char*, const char*> kSameOps[] = {
    {"Acos", "chlo.acos"},     {"Acosh", "chlo.acosh"}, {"Asin", "chlo.asin"},
    {"Asinh", "chlo.asinh"},   {"Atan", "chlo.atan"},   {"Atanh", "chlo.atanh"},
    {"Cos", "cosine"},         {"Cosh", "chlo.cosh"},   {"Erf", "chlo.erf"},
    {"Erfc", "chlo.erfc"},     {"Exp", "exponential"},  {"Expm1", "exponential_minus_one"},
    {"Lgamma", "chlo.lgamma"}, {"Log", "log"},          {"Log1p", "log_plus_one"},
    {"Rsqrt", "rsqrt"},        {"Sin", "sine"},         {"Sinh", "chlo.sinh"},
    {"Sqrt", "sqrt"},          {"Tan", "tan"},          {"Tanh", "tanh"}};

Val exp(X x) { return apply("exponential", {x}); }
Val expm1(X x) { return apply("exponential_minus_one", {x}); }
Val log1p(X x) { return apply("log_plus_one", {x}); }
Val abs(X x) { return apply("abs", {x}, part_dtype(x.dtype)); }
/// `x` where that is zero, and `otherwise` elsewhere.
Val unless_zero(X x, X otherwise) { return select(equal(x, 0), x, otherwise); }

void add_functions(Lowerings& table) {
  for (const auto& [name, op] : kSameOps) {
    table.add(name, [op = op](Use& use) {
      return convert(apply(op, {widened(use[0])}), use.output_dtype());
    });
  }
  add_formula(table, "Reciprocal", [](X x) { return 1 / x; });
  add_formula(table, "Atan2", [](X y, X x) { return apply("atan2", {y, x}); });
  add_formula(table, "Xdivy", [](X x, X y) { return unless_zero(x, x / y); });
  add_formula(table, "Xlogy", [](X x, X y) { return unless_zero(x, x * apply("log", {y})); });
  add_formula(table, "Xlog1py", [](X x, X y) { return unless_zero(x, x * log1p(y)); });

  add_formula(table, "ReciprocalGrad",
              [](X y, X grad) { return -grad * conjugate(y) * conjugate(y); });
  add_formula(table, "SqrtGrad", [](X y, X grad) { return grad / conjugate(y + y); });
  add_formula(table, "RsqrtGrad", [](X y, X grad) { return -grad * conjugate(y * y * y) / 2; });
  add_formula(table, "TanhGrad", [](X y, X grad) { return grad * (1 - y * y); });
  add_formula(table, "SigmoidGrad", [](X y, X grad) { return grad * y * (1 - y); });
}

/// The first input, scaled down where the last is not positive.
Val leaky(Use& use) {
  const Val x = widened(use[0]);
  const Val leak = x * use.attr<float>("alpha");
  return convert(select(use[use.input_count() - 1] > 0, x, leak), use.output_dtype());
}

void add_activations(Lowerings& table) {
  add_formula(table, "Sigmoid", [](X x) { return 1 / (1 + exp(-x)); });
  add_formula(table, "Relu", [](X x) { return maximum(x, 0); });
  add_formula(table, "ReluGrad", [](X grad, X x) { return or_zero(x > 0, grad); });
  add_formula(table, "Relu6", [](X x) { return minimum(maximum(x, 0), 6); });
  add_formula(table, "Relu6Grad", [](X grad, X x) { return or_zero((x > 0) & (x < 6), grad); });
  add_formula(table, "Elu", [](X x) { return select(x < 0, expm1(x), x); });
  add_formula(table, "EluGrad", [](X grad, X y) { return select(y < 0, grad * (y + 1), grad); });
  add_formula(table, "Selu",
              [](X x) { return select(x < 0, kSeluFloor * expm1(x), kSeluScale * x); });
  add_formula(table, "SeluGrad", [](X grad, X y) {
    return grad * select(y < 0, y + kSeluFloor, scalar_like(y, kSeluScale));
  });
  add_formula(table, "Softplus", [](X x) { return maximum(x, 0) + log1p(exp(-abs(x))); });
  add_formula(table, "SoftplusGrad", [](X grad, X x) { return grad / (1 + exp(-x)); });
  add_formula(table, "Softsign", [](X x) { return x / (1 + abs(x)); });
  add_formula(table, "SoftsignGrad", [](X grad, X x) {
    const Val divisor = 1 + abs(x);
    return grad / (divisor * divisor);
  });
  table.add("LeakyRelu LeakyReluGrad", leaky);
}

/// Over the last `rank` axes. `kind` is "FFT" or "IFFT".
Val fourier(X x, int rank, std::string_view kind) {
  if (is_empty(x.dims)) return x;
  Axes lengths;
  for (const Dim& dim : std::span(x.dims).last(rank)) lengths.push_back(dim.fixed());
  return apply("fft", {x}, x.dtype,
               fmt::format("fft_type = #stablehlo<fft_type {}>, fft_length = {}", kind,
                           array_text(lengths)));
}

void add_complex(Lowerings& table) {
  add_formula(table, "Complex", complex_of);
  add_formula(table, "Real", real_part);
  add_formula(table, "Imag", imaginary_part);
  add_formula(table, "Conj", conjugate);
  add_formula(table, "ComplexAbs", abs);
  add_formula(table, "Angle", [](X z) {
    return apply("atan2", {imaginary_part(z), real_part(z)});
  });
  for (const std::string kind : {"FFT", "IFFT"}) {
    for (const int rank : {1, 2, 3}) {
      table.add(rank == 1 ? kind : fmt::format("{}{}D", kind, rank),
                [=](Use& use) { return fourier(use[0], rank, kind); });
    }
  }
}

}  // namespace

void add_transcendental_lowerings(Lowerings& table) {
  add_functions(table);
  add_activations(table);
  add_complex(table);
}

}  // namespace hansa::xla
