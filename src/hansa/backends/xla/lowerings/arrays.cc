#include "hansa/backends/xla/lowerings/arrays.h"

#include <cmath>

namespace hansa::xla {
namespace {

/// As `hansa::convert`: what does not fit becomes the lowest int32 or int64, which then wraps.
Val float_to_integer(const Val& x, DType dtype) {
  const DType wide = size_of(dtype) < 4 || dtype == DType::kInt32 ? DType::kInt32 : DType::kInt64;
  const double bound = std::ldexp(1, static_cast<int>(8 * size_of(wide) - 1));
  const Val lowest = neutral(*x.builder, Reduction::kMax, wide);
  Val result = convert(select((x >= -bound) & (x < bound), convert(x, wide), lowest), dtype);
  if (dtype != DType::kUInt64) return result;
  return select((x >= bound) & (x < 2 * bound), convert(x, dtype), result);
}

template <typename Test>
bool is_known_that(const Use& use, size_t input, const Test& holds) {
  return use.is_known(input) && std::ranges::all_of(use.integers(input), holds);
}

}  // namespace

Val cast(const Val& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == DType::kBool) return not_equal(x, 0);
  if (is_complex(x.dtype) && !is_complex(dtype)) return cast(real_part(x), dtype);
  if (is_complex(dtype)) {
    const DType part = part_dtype(dtype);
    if (!is_complex(x.dtype)) return complex_of(convert(x, part), x.builder->scalar(part, 0));
    return complex_of(convert(real_part(x), part), convert(imaginary_part(x), part));
  }
  if (is_floating(x.dtype) && is_integer(dtype)) return float_to_integer(widened(x), dtype);
  const bool is_half = is_floating(dtype) && size_of(dtype) == 2;
  return convert(is_half ? convert(x, DType::kFloat32) : x, dtype);
}

Val or_zero(const Val& condition, const Val& x) { return select(condition, x, scalar_like(x, 0)); }

Val is_finite(const Val& x) { return apply("is_finite", {x}, DType::kBool); }

Val exact_quotient(const Val& a, const Val& b) {
  return a / apply("optimization_barrier", {broadcast_to(b, broadcast_dims(a.dims, b.dims))});
}

DType part_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

Val real_part(const Val& z) { return apply("real", {z}, part_dtype(z.dtype)); }

Val imaginary_part(const Val& z) { return apply("imag", {z}, part_dtype(z.dtype)); }

Val complex_of(const Val& real, const Val& imaginary) {
  return apply("complex", {real, imaginary},
               real.dtype == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128);
}

Val conjugate(const Val& x) {
  return is_complex(x.dtype) ? complex_of(real_part(x), -imaginary_part(x)) : x;
}

void add_formula(Lowerings& table, std::string_view ops, Val (*formula)(const Val&)) {
  table.add(ops, [=](Use& use) { return convert(formula(widened(use[0])), use.output_dtype()); });
}

void add_formula(Lowerings& table, std::string_view ops, Val (*formula)(const Val&, const Val&)) {
  table.add(ops, [=](Use& use) {
    return convert(formula(widened(use[0]), widened(use[1])), use.output_dtype());
  });
}

Dims joined(Dims first, std::span<const Dim> rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Val expanded(const Val& x, std::optional<int64_t> axis) {
  Dims dims = x.dims;
  dims.insert(dims.begin() + axis.value_or(x.rank()), 1);
  return reshape(x, dims);
}

Val stack(Vals parts, int64_t axis) {
  for (Val& part : parts) part = expanded(part, axis);
  return concatenate(parts, axis);
}

Val as_rows(const Val& x, int64_t count) {
  const std::span dims(x.dims);
  return reshape(x, joined({product(dims.first(count))}, dims.subspan(count)));
}

Val positions(Builder& builder, Dim count) { return builder.iota(DType::kInt32, {count}, 0); }

Val spelled(Builder& builder, const Dims& dims, DType dtype) {
  if (dims.empty()) return builder.full(dtype, {0}, 0);
  Vals sizes;
  for (const Dim& dim : dims) sizes.push_back(builder.size(dim, dtype));
  return stack(std::move(sizes), 0);
}

int64_t named_axis(const Use& use, size_t input, int rank) {
  return normalize_axis(use.integers(input).at(0), rank);
}

Val zero_output(const Use& use, size_t index) {
  return use.builder().full(use.output_dtype(index), use.output_dims(index), 0);
}

Val is_below(const Val& index, Dim limit) {
  const Val wide = as_signed(index);
  return (wide >= 0) & (wide < index.builder->size(limit, wide.dtype));
}

void require_below(Use& use, size_t input, Dim limit) {
  const auto fits = [&](int64_t index) { return index >= 0 && index < limit.bound; };
  if (limit.is_padded() || !is_known_that(use, input, fits))
    use.require(is_below(use[input], limit));
}

void require_divisor(Use& use, size_t input) {
  const Val divisor = use[input];
  if (is_integer(divisor.dtype) && !is_known_that(use, input, [](int64_t x) { return x != 0; }))
    use.require(not_equal(divisor, 0));
}

void require_natural(Use& use, Dim size) {
  if (size.bound < 0) throw Unlowerable("it reaches past the end of an axis");
  Builder& builder = use.builder();
  if (size.slope > 0 && size.bound < size.slope * builder.variables()[size.variable].first)
    use.require(builder.size(size) >= 0);
}

Dims require_natural(Use& use, Dims sizes) {
  for (const Dim& size : sizes) require_natural(use, size);
  return sizes;
}

}  // namespace hansa::xla
