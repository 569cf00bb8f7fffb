#include "hansa/backends/cpu/kernels/elementwise.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/elementwise.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

template <UnaryOp kOp>
void unary(const float* x, float* out, size_t count) {
  for_each_vector(count, [=](size_t i, auto lanes)
                             HWY_ATTR { lanes.store(apply<kOp>(lanes.load(x + i)), out + i); });
}

template <BinaryOp kOp, Operands kOperands>
void binary(const float* a, const float* b, float* out, size_t count) {
  if (count == 0) return;
  // The scalar is read first because `out` may be stored over it.
  const float scalar = kOperands == Operands::kScalarFirst ? *a : *b;
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    const Vector first = kOperands == Operands::kScalarFirst ? splat(scalar) : lanes.load(a + i);
    const Vector second = kOperands == Operands::kScalarSecond ? splat(scalar) : lanes.load(b + i);
    lanes.store(apply<kOp>(first, second), out + i);
  });
}

UnaryLoop find_unary(UnaryOp op) {
  UnaryLoop loop = nullptr;
  with_constant(op, [&](auto constant) { loop = unary<constant()>; });
  return loop;
}

template <BinaryOp kOp>
BinaryLoop binary_for(Operands operands) {
  using enum Operands;
  if (operands == kScalarFirst) return binary<kOp, kScalarFirst>;
  if (operands == kScalarSecond) return binary<kOp, kScalarSecond>;
  return binary<kOp, kArrays>;
}

BinaryLoop find_binary(BinaryOp op, Operands operands) {
  BinaryLoop loop = nullptr;
  with_constant(op, [&](auto constant) { loop = binary_for<constant()>(operands); });
  return loop;
}

void scaled_add_loop(const float* a, float a_scale, const float* b, float b_scale, float* out,
                     size_t count) {
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    const Vector first = hn::Mul(lanes.load(a + i), splat(a_scale));
    lanes.store(hn::Add(first, hn::Mul(lanes.load(b + i), splat(b_scale))), out + i);
  });
}

void bytes_to_floats_loop(const uint8_t* x, float divisor, float* out, size_t count) {
  const hn::Rebind<uint8_t, Floats> bytes;
  // Short of overflow and underflow, a product by the reciprocal that is corrected by its exact
  // remainder is the correctly rounded quotient (Brisebarre, Muller and Raina, 2004).
  const bool multiplies = HWY_NATIVE_FMA != 0 && divisor > 0x1p-60F && divisor < 0x1p60F;
  const Vector reciprocal = splat(1 / divisor);
  size_t i = 0;
  const auto read = [&]() HWY_ATTR {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), hn::LoadU(bytes, x + i)));
  };
  for (; multiplies && i + kLanes <= count; i += kLanes) {
    const Vector value = read(), near = hn::Mul(value, reciprocal);
    store(hn::MulAdd(hn::NegMulAdd(near, splat(divisor), value), reciprocal, near), out + i);
  }
  for (; i + kLanes <= count; i += kLanes) store(hn::Div(read(), splat(divisor)), out + i);
  for (; i < count; ++i) out[i] = static_cast<float>(x[i]) / divisor;
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(find_unary);
HWY_EXPORT(find_binary);
HWY_EXPORT(scaled_add_loop);
HWY_EXPORT(bytes_to_floats_loop);

UnaryLoop unary_loop(UnaryOp op) { return HWY_DYNAMIC_DISPATCH(find_unary)(op); }

BinaryLoop binary_loop(BinaryOp op, Operands operands) {
  return HWY_DYNAMIC_DISPATCH(find_binary)(op, operands);
}

void scaled_add(const float* a, float a_scale, const float* b, float b_scale, float* out,
                size_t count) {
  HWY_DYNAMIC_DISPATCH(scaled_add_loop)(a, a_scale, b, b_scale, out, count);
}

void bytes_to_floats(const uint8_t* x, float divisor, float* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(bytes_to_floats_loop)(x, divisor, out, count);
}

}  // namespace hansa::kernels
#endif
