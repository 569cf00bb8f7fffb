#include "hansa/local/arithmetic.h"

#include <limits>

#include "hansa/local/trace.h"
#include "hansa/ops/math.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::internal {
namespace {

Tensor extreme_value(DType dtype, bool largest) {
  return dispatch(kRealTypes, dtype, [&]<typename T>() {
    if constexpr (kIsHalf<T>) {
      T value(std::numeric_limits<float>::infinity());
      --value.bits;  // The largest finite value comes just before infinity.
      return Tensor::scalar(largest ? value : T(-value));
    } else {
      return Tensor::scalar(largest ? std::numeric_limits<T>::max()
                                    : std::numeric_limits<T>::lowest());
    }
  });
}

std::string_view combining_op(Intrinsic intrinsic) {
  switch (intrinsic) {
    case Intrinsic::kMin:
      return "Minimum";
    case Intrinsic::kMax:
      return "Maximum";
    case Intrinsic::kGenericMultiply:
      return "Mul";
    case Intrinsic::kGenericDivide:
      return "RealDiv";
    default:
      return "AddV2";
  }
}

}  // namespace

Symbol only_if(const Symbol& condition, const Symbol& value, const std::string& problem,
               const std::vector<Symbol>& shown) {
  const GraphBuilder& graph = value.graph();
  const Symbol holds = condition.shape().is_scalar()
                           ? condition
                           : reduce_all(reshape(condition, std::vector<int64_t>{-1}));
  std::vector<Symbol> inputs = {holds, graph.constant(Tensor::scalar(problem))};
  inputs.insert(inputs.end(), shown.begin(), shown.end());
  const std::string check = graph.add("Assert", inputs).def.name;
  return graph.output(graph.add("Identity", {value}, {}, {.control_inputs = {check}}));
}

Symbol combine(Intrinsic intrinsic, const Symbol& a, const Symbol& b) {
  const DType dtype =
      intrinsic == Intrinsic::kGenericDivide ? quotient_dtype(a.dtype()) : a.dtype();
  Symbol both = a.graph().apply(combining_op(intrinsic), {cast(a, dtype), cast(b, dtype)});
  if (intrinsic != Intrinsic::kSecureSum && intrinsic != Intrinsic::kSecureSumBitwidth) return both;
  // No part of the sum exceeds the whole, so whether this fails does not depend on the order.
  return only_if(both >= a, both,
                 fmt::format("a secure sum would wrap in {}, so sum a wider dtype, smaller inputs "
                             "or fewer clients",
                             dtype));
}

GraphProgramPtr combine_program(const Type& type, Intrinsic intrinsic) {
  return trace_graph_program(
      Type::tuple({type, type}), [&](const GraphBuilder&, const Symbols& pair) {
        return map_leaves(pair[0], pair[1], [&](const Symbol& a, const Symbol& b) {
          return combine(intrinsic, a, b);
        });
      });
}

GraphProgramPtr neutral_program(const Type& type, Intrinsic intrinsic) {
  return trace_graph_program(std::nullopt, [&](const GraphBuilder& graph, const Symbols&) {
    std::vector<Symbol> leaves;
    for (const Type& leaf : type.leaves()) {
      std::vector<int64_t> dims = leaf.shape().to_vector();
      std::ranges::replace(dims, kUnknown, 0);
      const bool is_extreme = intrinsic == Intrinsic::kMin || intrinsic == Intrinsic::kMax;
      const Tensor value = is_extreme ? extreme_value(leaf.dtype(), intrinsic == Intrinsic::kMin)
                                      : Tensor::zeros(leaf.dtype(), {});
      leaves.push_back(
          graph.apply("Fill", {shape_constant(graph, Shape(dims)), graph.constant(value)}));
    }
    return Symbols::from_leaves(leaves, type);
  });
}

GraphProgramPtr scale_program(const Type& type, DType scalar, std::string_view op) {
  return trace_graph_program(Type::tuple({type, scalar}),
                             [&](const GraphBuilder& graph, const Symbols& pair) {
                               return map_leaves(pair[0], [&](const Symbol& x) {
                                 return graph.apply(op, {x, cast(pair[1], x.dtype())});
                               });
                             });
}

}  // namespace hansa::internal
