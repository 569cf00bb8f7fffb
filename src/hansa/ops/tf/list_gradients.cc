#include "hansa/ops/tf/list_gradients.h"

#include <map>

#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;
using Context = const GradientContext&;

Attrs items_of(Context c) { return {{"element_dtype", get_attr<DType>(c.attrs, "element_dtype")}}; }
Symbol any_shape(Context c) { return c.graph().constant(Tensor::scalar(int32_t{-1})); }
Symbol row_shape(const Symbol& rows) { return slice(shape_of(rows), {1}, {-1}); }
Symbol length(const Symbol& list) { return list.graph().apply("TensorListLength", {list}); }

Symbol list_of(Context c, const Symbol& rows) {
  return c.graph().apply("TensorListFromTensor", {rows, any_shape(c)});
}

/// As long as the first input.
Symbol resized(Context c, const Symbol& list) {
  return c.graph().apply("TensorListResize", {list, length(c.inputs[0])});
}

Grads from_tensor(Context c) {
  return {c.graph().apply("TensorListStack", {c.grad(), row_shape(c.inputs[0])}, items_of(c))};
}

Grads push_back(Context c) {
  const BuiltNode& pop =
      c.graph().add("TensorListPopBack", {c.grad(), shape_of(c.inputs[1])}, items_of(c));
  return {c.graph().output(pop, 0), c.graph().output(pop, 1)};
}

Grads pop_back(Context c) {
  const auto grad = [&](size_t output) {
    return c.output_grads[output].is_valid() ? c.output_grads[output]
                                             : zeros_like(c.outputs[output]);
  };
  return {c.graph().apply("TensorListPushBack", {grad(0), grad(1)})};
}

Grads get_item(Context c) {
  // An item that is not set cannot stand for a list of zeros.
  const Symbol empty =
      c.outputs[0].dtype() == DType::kVariant
          ? zeros_like(c.inputs[0])
          : c.graph().apply("TensorListReserve", {any_shape(c), length(c.inputs[0])}, items_of(c));
  return {c.graph().apply("TensorListSetItem", {empty, c.inputs[1], c.grad()})};
}

Grads set_item(Context c) {
  const Symbol& index = c.inputs[1];
  const Symbol item =
      c.graph().apply("TensorListGetItem", {c.grad(), index, shape_of(c.inputs[2])}, items_of(c));
  const Symbol rest = c.graph().apply("TensorListSetItem", {c.grad(), index, zeros_like(item)});
  const bool may_grow = get_attr<bool>(c.attrs, "resize_if_index_out_of_bounds");
  return {may_grow ? resized(c, rest) : rest, {}, item};
}

Grads gather_items(Context c) {
  return {list_of(
      c, c.graph().apply("UnsortedSegmentSum", {c.grad(), c.inputs[1], length(c.inputs[0])}))};
}

/// Of rows that go to one place, the last one stays.
Symbol scattered_rows(Context c, const Symbol& rows, const Symbol& indices) {
  const GraphBuilder& graph = c.graph();
  const Symbol order = iota(size_of(indices));
  const Symbol last = graph.apply("UnsortedSegmentMax", {order, indices, length(c.grad())});
  const Symbol all =
      graph.apply("TensorListGather", {c.grad(), indices, row_shape(rows)}, items_of(c));
  return graph.apply("Select", {equal(gather(last, indices), order), all, zeros_like(all)});
}

Grads scatter(Context c) { return {scattered_rows(c, c.inputs[0], c.inputs[1])}; }

Grads scatter_into(Context c) {
  const Symbol rest = c.graph().apply("TensorListScatterIntoExistingList",
                                      {c.grad(), zeros_like(c.inputs[1]), c.inputs[2]});
  return {resized(c, rest), scattered_rows(c, c.inputs[1], c.inputs[2])};
}

}  // namespace

GradientRule list_gradient(std::string_view op) {
  static const std::map<std::string_view, Grads (*)(Context)> rules = {
      {"TensorListFromTensor", from_tensor},
      {"TensorListStack", [](Context c) { return Grads{list_of(c, c.grad())}; }},
      {"TensorListPushBack", push_back},
      {"TensorListPopBack", pop_back},
      {"TensorListGetItem", get_item},
      {"TensorListSetItem", set_item},
      {"TensorListResize", [](Context c) { return Grads{resized(c, c.grad())}; }},
      {"TensorListGather", gather_items},
      {"TensorListScatter", scatter},
      {"TensorListScatterV2", scatter},
      {"TensorListScatterIntoExistingList", scatter_into}};
  const auto found = rules.find(op);
  return found == rules.end() ? GradientRule() : found->second;
}

}  // namespace hansa::internal
