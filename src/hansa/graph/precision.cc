#include "hansa/graph/precision.h"

#include <set>

namespace hansa::internal {

bool is_in_bfloat16(const Attrs& attrs) {
  const auto found = attrs.find(kPrecision);
  return found != attrs.end() && found->second == Attr("bfloat16");
}

bool put_in_bfloat16(Node& node) {
  static const std::set<std::string> products = {
      "MatMul", "BatchMatMul", "BatchMatMulV2",       "BatchMatMulV3",
      "Einsum", "Conv2D",      "Conv2DBackpropInput", "Conv2DBackpropFilter"};
  const size_t inputs = node.op.starts_with("Conv2DBackprop") ? 3 : 2;
  if (!products.contains(node.op) || node.inputs.size() != inputs) return false;
  const auto dtype = node.attrs.find(node.op == "BatchMatMulV3" ? "Tout" : "T");
  if (dtype == node.attrs.end() || dtype->second != Attr(DType::kFloat32)) return false;
  node.attrs[kPrecision] = "bfloat16";
  return true;
}

void put_in_bfloat16(const GraphBuilder& graph, size_t first) {
  // A builder hands its nodes out as constants, so that only this folder changes them.
  for (size_t id = first; id < graph.size(); ++id)
    put_in_bfloat16(const_cast<BuiltNode&>(graph.node(id)).def);
}

}  // namespace hansa::internal
