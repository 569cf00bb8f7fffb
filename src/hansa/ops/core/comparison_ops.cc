// Elementwise ops that give booleans.
#include <cmath>
#include <functional>

#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

/// Shapes that do not broadcast may be asked to give the scalar `if_unlike`, not an error.
OpDef equality(OpDef op, bool if_unlike) {
  // True too if sizes that are not yet known may make it so.
  const auto is_unlike = [](const OpCall& call) {
    if (call.attr<bool>("incompatible_shape_error")) return false;
    for (int back = 1; back <= std::min(call.shape(0).rank(), call.shape(1).rank()); ++back) {
      const int64_t a = call.shape(0)[-back];
      const int64_t b = call.shape(1)[-back];
      if ((a != b || a == kUnknown) && a != 1 && b != 1) return true;
    }
    return false;
  };
  op.defaults = {{"incompatible_shape_error", true}};
  op.infer = [=](const OpCall& call) {
    if (!is_unlike(call)) return infer_broadcast(call);
    const bool is_sure = call.shape(0).is_static() && call.shape(1).is_static();
    call.outputs[0].shape = is_sure ? Shape() : Shape::unknown_rank();
  };
  op.prepare = [=, prepare = op.prepare](const OpCall& call) -> Kernel {
    if (!is_unlike(call)) return prepare(call);
    return {[=](const KernelContext& c) { *c.out<bool>() = if_unlike; }};
  };
  return op;
}

}  // namespace

void register_comparison_ops(OpRegistry& ops) {
  const auto comparison = [&](std::string_view name, OpDef op) {
    ops.add(fmt::format("{}(x: T, y: T) -> (z: bool)", name), std::move(op));
  };
  comparison("Equal", equality(binary_op(kValueTypes, std::equal_to<>()), false));
  comparison("NotEqual", equality(binary_op(kValueTypes, std::not_equal_to<>()), true));
  comparison("Less", binary_op(kRealTypes, std::less<>()));
  comparison("LessEqual", binary_op(kRealTypes, std::less_equal<>()));
  comparison("Greater", binary_op(kRealTypes, std::greater<>()));
  comparison("GreaterEqual", binary_op(kRealTypes, std::greater_equal<>()));

  ops.add("IsFinite(x: T) -> (y: bool)",
          unary_op(kFloatingTypes, [](auto x) { return std::isfinite(x); }));
  ops.add("IsNan(x: T) -> (y: bool)",
          unary_op(kFloatingTypes, [](auto x) { return std::isnan(x); }));
  ops.add("IsInf(x: T) -> (y: bool)",
          unary_op(kFloatingTypes, [](auto x) { return std::isinf(x); }));

  const auto logical = [&](std::string_view signature, OpDef op) {
    op.accepts = nullptr;  // These have no attribute T.
    ops.add(signature, std::move(op));
  };
  constexpr TypeSet<bool> kBool;
  logical("LogicalNot(x: bool) -> (y: bool)", unary_op(kBool, std::logical_not<>()));
  logical("LogicalAnd(x: bool, y: bool) -> (z: bool)", binary_op(kBool, std::logical_and<>()));
  logical("LogicalOr(x: bool, y: bool) -> (z: bool)", binary_op(kBool, std::logical_or<>()));
}

}  // namespace hansa::internal
