// Arithmetic, rounding, bits, comparisons and choices, element by element.
#include <cmath>

#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

using X = const Val&;

int bits_of(DType dtype) { return static_cast<int>(8 * size_of(dtype)); }

/// XLA's own power of integers reads only the exponent's lowest bits.
Val integer_power(X base, X exponent) {
  Builder& builder = *base.builder;
  const Dims dims = broadcast_dims(base.dims, exponent.dims);
  return builder.repeat(builder.size(bits_of(base.dtype) - 1),
                        {builder.full(base.dtype, dims, 1), base, exponent},
                        [](X, const Vals& now) -> Vals {
                          return {select(equal(now[2] & 1, 1), now[0] * now[1], now[0]),
                                  now[1] * now[1], now[2] >> 1};
                        })[0];
}

Val power(Use& use) {
  const Val base = use[0];
  const Val exponent = use[1];
  if (is_floating(base.dtype))
    return convert(apply("power", {widened(base), widened(exponent)}), base.dtype);
  // XLA gives NaN for zero to a power that is not real.
  if (is_complex(base.dtype))
    return or_zero(~(equal(base, 0) & (real_part(exponent) > 0)), apply("power", {base, exponent}));
  Val result = integer_power(base, exponent);
  use.require(broadcast_to(exponent >= 0, result.dims));
  return result;
}

void add_arithmetic(Lowerings& table) {
  add_formula(table, "Add AddV2", [](X a, X b) { return a + b; });
  add_formula(table, "Sub", [](X a, X b) { return a - b; });
  add_formula(table, "Mul", [](X a, X b) { return a * b; });
  add_formula(table, "MulNoNan", [](X a, X b) { return or_zero(not_equal(b, 0), a * b); });
  add_formula(table, "DivNoNan", [](X a, X b) { return or_zero(not_equal(b, 0), a / b); });
  add_formula(table, "Maximum", [](X a, X b) { return maximum(a, b); });
  add_formula(table, "Minimum", [](X a, X b) { return minimum(a, b); });
  add_formula(table, "SquaredDifference", [](X a, X b) {
    const Val difference = a - b;
    return conjugate(difference) * difference;
  });
  add_formula(table, "Neg", [](X x) { return -x; });
  add_formula(table, "Abs", [](X x) { return apply("abs", {x}); });
  add_formula(table, "Sign", [](X x) { return apply("sign", {x}); });
  add_formula(table, "Square", [](X x) { return x * x; });
  table.add("Pow", power);
  table.add("AddN", [](Use& use) {
    Val sum = use[0];
    for (size_t index = 1; index < use.input_count(); ++index) sum = sum + use[index];
    return sum;
  });
  table.add("ClipByValue", [](Use& use) { return maximum(minimum(use[0], use[2]), use[1]); });
}

/// Where truncating a quotient, which left this remainder, has rounded it up.
Val rounded_up(X remainder, X divisor) {
  return not_equal(remainder, 0) & ((remainder > 0) ^ (divisor > 0));
}

void add_rounding(Lowerings& table) {
  add_formula(table, "Floor", [](X x) { return apply("floor", {x}); });
  add_formula(table, "Ceil", [](X x) { return apply("ceil", {x}); });
  add_formula(table, "Rint Round",
              [](X x) { return is_integer(x.dtype) ? x : apply("round_nearest_even", {x}); });

  const auto add_division = [&](std::string_view ops, Val (*formula)(X, X)) {
    table.add(ops, [formula](Use& use) {
      Val result = convert(formula(widened(use[0]), widened(use[1])), use.output_dtype());
      if (!is_empty(result.dims)) require_divisor(use, 1);
      return result;
    });
  };
  add_division("Div RealDiv", [](X a, X b) { return a / b; });
  add_division("Mod TruncateMod", [](X a, X b) { return a % b; });
  add_division("FloorMod", [](X a, X b) {
    const Val remainder = a % b;
    return select(rounded_up(remainder, b), remainder + b, remainder);
  });
  add_division("TruncateDiv", [](X a, X b) {
    if (is_integer(a.dtype)) return a / b;
    const Val quotient = exact_quotient(a, b);
    return select(quotient < 0, apply("ceil", {quotient}), apply("floor", {quotient}));
  });
  add_division("FloorDiv", [](X a, X b) {
    if (!is_integer(a.dtype)) return apply("floor", {exact_quotient(a, b)});
    return a / b - convert(rounded_up(a % b, b), a.dtype);
  });
}

Val held_shift(X count) { return minimum(maximum(count, 0), bits_of(count.dtype) - 1); }

/// StableHLO reads no complex number's bits, so those go by way of their parts.
Val read_bits(Use& use) {
  Val x = use[0];
  if (is_complex(x.dtype)) x = stack({real_part(x), imaginary_part(x)}, x.rank());
  const Dims dims = use.output_dims();
  const DType part = part_dtype(use.output_dtype());
  const bool has_parts = part != use.output_dtype();
  const Dims all = has_parts ? joined(dims, Dims{2}) : dims;
  const Dim pieces = static_cast<int64_t>(size_of(part) / size_of(x.dtype));
  if (pieces.bound > 1) x = reshape(x, joined(all, Dims{pieces}));
  x = reshape(bitcast(x, part), all);
  if (!has_parts) return x;
  const auto half = [&](int64_t at) { return reshape(slice_axis(x, x.rank() - 1, at, 1), dims); };
  return complex_of(half(0), half(1));
}

void add_bits(Lowerings& table) {
  add_formula(table, "BitwiseAnd LogicalAnd", [](X a, X b) { return a & b; });
  add_formula(table, "BitwiseOr LogicalOr", [](X a, X b) { return a | b; });
  add_formula(table, "BitwiseXor", [](X a, X b) { return a ^ b; });
  add_formula(table, "Invert LogicalNot", [](X x) { return ~x; });
  add_formula(table, "LeftShift", [](X a, X b) { return a << held_shift(b); });
  add_formula(table, "RightShift", [](X a, X b) {
    return is_unsigned(a.dtype) ? a >> held_shift(b)
                                : apply("shift_right_arithmetic", {a, held_shift(b)});
  });
  table.add("Bitcast", read_bits);
  table.add("Cast", [](Use& use) { return cast(use[0], use.output_dtype()); });
}

/// Shapes that do not broadcast pass the shape rule only if they are to give a scalar.
Val equality(Use& use, bool negated) {
  const Val a = use[0];
  const Val b = use[1];
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const Dim left = a.dims.end()[-back];
    const Dim right = b.dims.end()[-back];
    if (left != right && left != 1 && right != 1 && left.fixed() != right.fixed())
      return use.builder().scalar(DType::kBool, negated ? 1 : 0);
  }
  return negated ? not_equal(a, b) : equal(a, b);
}

void add_comparisons(Lowerings& table) {
  table.add("Equal", [](Use& use) { return equality(use, false); });
  table.add("NotEqual", [](Use& use) { return equality(use, true); });
  add_formula(table, "Less", [](X a, X b) { return a < b; });
  add_formula(table, "LessEqual", [](X a, X b) { return a <= b; });
  add_formula(table, "Greater", [](X a, X b) { return a > b; });
  add_formula(table, "GreaterEqual", [](X a, X b) { return a >= b; });
  add_formula(table, "IsFinite", is_finite);
  add_formula(table, "IsNan", [](X x) { return not_equal(x, x); });
  add_formula(table, "IsInf", [](X x) { return equal(apply("abs", {x}), INFINITY); });
  table.add("CheckNumerics", [](Use& use) {
    use.require(is_finite(use[0]));
    return use[0];
  });

  table.add("SelectV2", [](Use& use) { return select(use[0], use[1], use[2]); });
  // A condition that is a vector chooses whole rows.
  table.add("Select", [](Use& use) {
    const Val condition = use[0];
    return select(broadcast(condition, use[1].dims, axes_from(0, condition.rank())), use[1],
                  use[2]);
  });
}

}  // namespace

void add_elementwise_lowerings(Lowerings& table) {
  add_arithmetic(table);
  add_rounding(table);
  add_bits(table);
  add_comparisons(table);
}

}  // namespace hansa::xla
