// The ops on tensor lists. Only reading and writing an item take an index that is not known, so a
// loop that does more, such as to push, is unrolled.
#include "hansa/backends/xla/tracing/list.h"

namespace hansa::xla {
namespace {

int64_t integer(const Visit& node, size_t input) {
  if (!node.inputs[input]->is_constant()) refuse_unknown(node.inputs[input]);
  return node.inputs[input]->known[0].to_integers().at(0);
}

Traced index_of(int64_t index) { return traced(Tensor::scalar(index)); }

Traceds given(List list) { return {traced_object(std::move(list))}; }

List empty_list(const Visit& node, size_t shape_input, int64_t most = -1) {
  return {node.tracer, node.attr<DType>("element_dtype"), node.inputs[shape_input], most};
}

List list_of(const Visit& node) {
  const auto& list = object_of<List>(node.inputs[0]);
  const auto dtype = node.instruction.attrs->find("element_dtype");
  check_list(dtype == node.instruction.attrs->end() || dtype->second == Attr(list.dtype()));
  return list;
}

Traceds scatter(List list, const Val& rows, const Traced& indices, bool may_grow) {
  const Axes places = known_value(indices).to_integers();
  const Traceds items = list.with_rows(rows).items();
  check_list(items.size() == places.size());
  for (size_t row = 0; row < items.size(); ++row) {
    if (may_grow && places[row] >= list.size().fixed()) list.resize(places[row] + 1);
    list.set(index_of(places[row]), items[row]);
  }
  return given(std::move(list));
}

/// As on the host, only the items that are taken can tell their shape.
Traceds gather_items(const Visit& node) {
  List list = list_of(node);
  List taken(node.tracer, list.dtype(), list.item_shape());
  for (const int64_t index : known_value(node.inputs[1]).to_integers()) {
    check_list(index >= 0 && index < std::ssize(list.items()));
    taken.items().push_back(list.items()[index]);
  }
  return {traced(taken.rows(node.inputs[2]))};
}

Traced sum(const Visit& node, const Traced& a, const Traced& b) {
  if (!a || !b) return a ? a : b;
  if (!a->object.has_value()) return traced(node.tracer.val(a) + node.tracer.val(b));
  List list = object_of<List>(a);
  List other = object_of<List>(b);
  check_list(list.size() == other.size());
  for (size_t index = 0; index < list.items().size(); ++index)
    list.items()[index] = sum(node, list.items()[index], other.items()[index]);
  return traced_object(std::move(list));
}

Traced zeros_like(const Visit& node, const Traced& value) {
  if (!value) return nullptr;
  if (!value->object.has_value()) {
    const Val like = node.tracer.val(value);
    return traced(like.builder->full(like.dtype, like.dims, 0));
  }
  List list = object_of<List>(value);
  for (Traced& item : list.items()) item = zeros_like(node, item);
  return traced_object(std::move(list));
}

}  // namespace

void add_list_rules(Rules& rules) {
  const auto changing = [&](const char* op, void (*change)(const Visit&, List&)) {
    rules[op] = [change](const Visit& node) {
      List list = list_of(node);
      change(node, list);
      return given(std::move(list));
    };
  };
  rules["EmptyTensorList"] = [](const Visit& node) {
    return given(empty_list(node, 0, integer(node, 1)));
  };
  rules["TensorListReserve"] = [](const Visit& node) {
    const Dims size = spelled_dims(node.tracer.builder(), node.inputs[1]);
    return given(empty_list(node, 0).reserved(size.at(0)));
  };
  rules["TensorListFromTensor"] = [](const Visit& node) {
    return given(empty_list(node, 1).with_rows(node.val(0)));
  };
  rules["TensorListScatter"] = rules["TensorListScatterV2"] = [](const Visit& node) {
    List list = empty_list(node, 2);
    const int64_t size = node.inputs.size() > 3 ? integer(node, 3) : -1;
    if (size != -1) list.resize(size);
    return scatter(list, node.val(0), node.inputs[1], size == -1);
  };
  rules["TensorListScatterIntoExistingList"] = [](const Visit& node) {
    return scatter(list_of(node), node.val(1), node.inputs[2], true);
  };
  changing("TensorListResize",
           [](const Visit& node, List& list) { list.resize(integer(node, 1)); });
  changing("TensorListPushBack", [](const Visit& node, List& list) {
    list.resize(list.size().fixed() + 1);
    list.set(index_of(list.size().bound - 1), node.inputs[1]);
  });
  changing("TensorListSetItem", [](const Visit& node, List& list) {
    if (node.attr<bool>("resize_if_index_out_of_bounds") && integer(node, 1) >= list.size().fixed())
      list.resize(integer(node, 1) + 1);
    list.set(node.inputs[1], node.inputs[2]);
  });
  rules["TensorListPopBack"] = [](const Visit& node) {
    List list = list_of(node);
    const Traced last = list.get(index_of(std::ssize(list.items()) - 1), node.inputs[1]);
    list.items().pop_back();
    return Traceds{traced_object(std::move(list)), last};
  };
  rules["TensorListGetItem"] = [](const Visit& node) {
    return Traceds{list_of(node).get(node.inputs[1], node.inputs[2])};
  };
  rules["TensorListStack"] = [](const Visit& node) {
    const List list = list_of(node);
    const auto expected = node.attr<int64_t>("num_elements");
    check_list(expected == -1 || list.size() == expected);
    return Traceds{traced(list.rows(node.inputs[1]))};
  };
  rules["TensorListGather"] = gather_items;
  rules["TensorListLength"] = [](const Visit& node) {
    const Dim size = list_of(node).size();
    return Traceds{size.is_padded() ? traced(node.tracer.builder().size(size))
                                    : traced(Tensor::scalar(static_cast<int32_t>(size.bound)))};
  };
  rules["TensorListElementShape"] = [](const Visit& node) {
    const Traced shape = list_of(node).item_shape();
    check_list(!shape->known.empty() && shape->known[0].dtype() == node.output_dtype());
    return Traceds{shape};
  };
  rules["AddN"] = [](const Visit& node) {
    if (node.output_dtype() != DType::kVariant) return trace_plain(node);
    Traced total;
    for (const Traced& input : node.inputs) total = sum(node, total, input);
    return Traceds{total};
  };
  rules["ZerosLike"] = [](const Visit& node) {
    if (node.output_dtype() != DType::kVariant) return trace_plain(node);
    return Traceds{zeros_like(node, node.inputs[0])};
  };
}

}  // namespace hansa::xla
