// Ops on the bits of integers.
#include <cstring>

#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

/// As in TensorFlow, a shift is held between none and one less than the width.
template <typename T>
T shift_of(T count) {
  return std::clamp<T>(count, 0, sizeof(T) * 8 - 1);
}

/// Narrower elements gain a last axis, and wider ones use it up.
void infer_bitcast(const OpCall& call) {
  const DType to = call.outputs[0].dtype;
  if (!is_numeric(to)) throw TypeError("cannot read bits as {}", to);
  const auto from_width = static_cast<int64_t>(size_of(call.dtype(0)));
  const auto to_width = static_cast<int64_t>(size_of(to));
  Shape& shape = call.outputs[0].shape = call.shape(0);
  if (from_width > to_width) shape = shape.concat({from_width / to_width});
  if (from_width >= to_width || !shape.has_rank()) return;
  if (shape.is_scalar() || (shape[-1] != kUnknown && shape[-1] != to_width / from_width)) {
    throw ValueError("to be read as {}, {} needs a last dimension of {}", to, call.inputs[0].spec(),
                     to_width / from_width);
  }
  shape = shape.slice(0, shape.rank() - 1);
}

}  // namespace

void register_bitwise_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view name, auto function) {
    ops.add(fmt::format("{}(x: T, y: T) -> (z: T)", name), binary_op(kIntegerTypes, function));
  };
  add("BitwiseAnd", []<typename T>(T a, T b) -> T { return a & b; });
  add("BitwiseOr", []<typename T>(T a, T b) -> T { return a | b; });
  add("BitwiseXor", []<typename T>(T a, T b) -> T { return a ^ b; });
  add("LeftShift", []<typename T>(T a, T b) -> T { return a << shift_of(b); });
  add("RightShift", []<typename T>(T a, T b) -> T { return a >> shift_of(b); });
  ops.add("Invert(x: T) -> (y: T)",
          unary_op(kIntegerTypes, []<typename T>(T x) -> T { return ~x; }));
  ops.add("Bitcast(input: T) -> (output: type)",
          {.accepts = is_numeric, .infer = infer_bitcast, .prepare = [](const OpCall&) -> Kernel {
             return {[](const KernelContext& c) {
               if (c.output().size() > 0)
                 std::memcpy(c.output().mutable_raw(), c.input(0).raw(), c.output().bytes());
             }};
           }});
}

}  // namespace hansa::internal
