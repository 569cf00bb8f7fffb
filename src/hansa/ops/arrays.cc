#include "hansa/ops/arrays.h"

#include "hansa/ops/math.h"

namespace hansa {
namespace {

Symbol int32_constant(const Symbol& beside, int64_t value) {
  return scalar_like(beside.graph().constant(Tensor::scalar(int32_t{0})),
                     static_cast<double>(value));
}

}  // namespace

Symbol floor(const Symbol& x) { return x.graph().apply("Floor", {x}); }
Symbol ceil(const Symbol& x) { return x.graph().apply("Ceil", {x}); }
Symbol round(const Symbol& x) { return x.graph().apply("Round", {x}); }
Symbol sign(const Symbol& x) { return x.graph().apply("Sign", {x}); }
Symbol floor_divide(const Symbol& a, const Symbol& b) {
  return a.graph().apply("FloorDiv", {a, b});
}
Symbol floor_mod(const Symbol& a, const Symbol& b) { return a.graph().apply("FloorMod", {a, b}); }

Symbol concat(const std::vector<Symbol>& tensors, int axis) {
  if (tensors.empty()) throw ValueError("concat needs at least one tensor");
  if (tensors.size() == 1) return tensors[0];
  std::vector<Symbol> inputs = tensors;
  inputs.push_back(int32_constant(tensors[0], axis));
  return tensors[0].graph().apply("ConcatV2", inputs);
}

Symbol slice(const Symbol& x, const std::vector<int64_t>& begin,
             const std::vector<int64_t>& sizes) {
  const GraphBuilder& graph = x.graph();
  return graph.apply(
      "Slice", {x, graph.constant(Tensor::vector(begin)), graph.constant(Tensor::vector(sizes))});
}

Symbol gather(const Symbol& x, const Symbol& indices, int axis) {
  return x.graph().apply("GatherV2", {x, indices, int32_constant(x, axis)});
}

Symbol cumsum(const Symbol& x) { return x.graph().apply("Cumsum", {x, int32_constant(x, 0)}); }

Symbol iota(const Symbol& count) {
  return count.graph().apply("Range", {scalar_like(count, 0), count, scalar_like(count, 1)});
}

Symbol one_hot(const Symbol& indices, int64_t depth, DType dtype) {
  const Symbol zero = zeros(indices.graph(), {dtype});
  return indices.graph().apply(
      "OneHot", {indices, int32_constant(indices, depth), scalar_like(zero, 1), zero});
}

TopK top_k(const Symbol& x, const Symbol& k) {
  const BuiltNode& node = x.graph().add("TopKV2", {x, k});
  return {x.graph().output(node, 0), x.graph().output(node, 1)};
}

Symbol random_normal(const Symbol& shape, DType dtype) {
  return shape.graph().apply("RandomStandardNormal", {shape}, {{"dtype", dtype}});
}

}  // namespace hansa
