// Tensor lists, which exist only while tracing. So their lengths and indices must be known, and a
// loop that fills one is unrolled.
#include "hansa/backends/xla/tracing/tracer.h"

namespace hansa::xla {
namespace {

constexpr int64_t kLongestList = 1 << 16;

struct List {
  DType dtype;
  /// As the op that made it spelled an item's shape, with -1 for what it did not know.
  Traced item_shape;
  /// Null for one that was never set, and reads as zeros.
  Traceds items;
  /// Negative for no limit.
  int64_t most = -1;
};

int64_t integer(const Visit& node, size_t input) {
  if (!node.inputs[input]->is_constant()) refuse_unknown(node.inputs[input]);
  return node.inputs[input]->known[0].to_integers().at(0);
}

void check(bool holds) {
  if (!holds) throw Unlowerable("an index, a length or an item does not fit the list");
}

void resize(List& list, int64_t size) {
  check(size >= 0 && size <= kLongestList && (list.most < 0 || size <= list.most));
  list.items.resize(size);
}

/// Nothing if even the rank is unknown.
std::optional<Dims> spelled(const Visit& node, const Traced& shape) {
  Dims dims = spelled_dims(node.tracer.builder(), shape);
  return shape->known[0].rank() == 0 ? std::nullopt : std::optional(std::move(dims));
}

bool fits(const std::optional<Dims>& pattern, const Dims& dims) {
  const auto same = [](Dim wanted, Dim dim) { return wanted == kUnknown || wanted == dim; };
  return !pattern || std::ranges::equal(*pattern, dims, same);
}

void set(const Visit& node, List& list, int64_t index, const Traced& item) {
  check(index >= 0 && index < std::ssize(list.items));
  if (!item->object.has_value()) {
    const Dims dims = item->is_constant() ? dims_of(item->known[0].shape()) : item->val.dims;
    check(fits(spelled(node, list.item_shape), dims));
  }
  list.items[index] = item;
}

/// The last input spells more of an item's shape.
Dims item_dims(const Visit& node, const List& list) {
  std::optional<Dims> dims = spelled(node, list.item_shape);
  const auto learn = [&](const std::optional<Dims>& more) {
    if (!dims) dims = more;
    if (!more) return;
    check(dims->size() == more->size());
    for (size_t axis = 0; axis < more->size(); ++axis) {
      if ((*dims)[axis] == kUnknown) (*dims)[axis] = (*more)[axis];
      check((*more)[axis] == kUnknown || (*more)[axis] == (*dims)[axis]);
    }
  };
  learn(spelled(node, node.inputs.back()));
  const auto other = std::ranges::find_if(list.items, [](const Traced& item) { return !!item; });
  if (other != list.items.end()) learn(node.tracer.val(*other).dims);
  check(dims && std::ranges::count(*dims, Dim(kUnknown)) == 0);
  return *dims;
}

Traced get(const Visit& node, const List& list, int64_t index) {
  check(index >= 0 && index < std::ssize(list.items));
  if (list.items[index]) return list.items[index];
  return traced(node.tracer.builder().full(list.dtype, item_dims(node, list), 0));
}

Traceds stack(const Visit& node, const List& list, const Axes& indices) {
  // As on the host, only the items that are taken can tell their shape.
  List taken{list.dtype, list.item_shape};
  for (const int64_t index : indices) {
    check(index >= 0 && index < std::ssize(list.items));
    taken.items.push_back(list.items[index]);
  }
  const Dims item = item_dims(node, taken);
  Dims dims = item;
  dims.insert(dims.begin(), indices.empty() ? 0 : 1);
  if (indices.empty()) return {traced(node.tracer.builder().full(list.dtype, dims, 0))};
  Vals rows;
  for (int64_t index = 0; index < std::ssize(indices); ++index) {
    const Val row = node.tracer.val(get(node, taken, index));
    check(row.dims == item);
    rows.push_back(reshape(row, dims));
  }
  return {traced(concatenate(rows, 0))};
}

Traceds scatter(const Visit& node, List list, const Val& rows, const Axes& indices, bool may_grow) {
  check(rows.rank() > 0 && rows.dims[0] == std::ssize(indices));
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    if (may_grow && indices[row] >= std::ssize(list.items)) resize(list, indices[row] + 1);
    set(node, list, indices[row],
        traced(reshape(slice_axis(rows, 0, row, 1), {rows.dims.begin() + 1, rows.dims.end()})));
  }
  return {traced_object(std::move(list))};
}

List empty_list(const Visit& node, size_t shape_input) {
  return {node.attr<DType>("element_dtype"), node.inputs[shape_input]};
}

List list_of(const Visit& node) {
  const auto& list = object_of<List>(node.inputs[0]);
  const auto dtype = node.instruction.attrs->find("element_dtype");
  check(dtype == node.instruction.attrs->end() || dtype->second == Attr(list.dtype));
  return list;
}

Traced sum(const Visit& node, const Traced& a, const Traced& b) {
  if (!a || !b) return a ? a : b;
  if (!a->object.has_value()) return traced(node.tracer.val(a) + node.tracer.val(b));
  List list = object_of<List>(a);
  const auto& other = object_of<List>(b);
  check(list.items.size() == other.items.size());
  for (size_t index = 0; index < list.items.size(); ++index)
    list.items[index] = sum(node, list.items[index], other.items[index]);
  return traced_object(std::move(list));
}

Traced zeros_like(const Visit& node, const Traced& value) {
  if (!value) return nullptr;
  if (!value->object.has_value()) {
    const Val like = node.tracer.val(value);
    return traced(like.builder->full(like.dtype, like.dims, 0));
  }
  List list = object_of<List>(value);
  for (Traced& item : list.items) item = zeros_like(node, item);
  return traced_object(std::move(list));
}

}  // namespace

void add_list_rules(Rules& rules) {
  const auto changing = [&](const char* op, void (*change)(const Visit&, List&)) {
    rules[op] = [change](const Visit& node) {
      List list = list_of(node);
      change(node, list);
      return Traceds{traced_object(std::move(list))};
    };
  };
  rules["EmptyTensorList"] = [](const Visit& node) {
    List list = empty_list(node, 0);
    list.most = integer(node, 1);
    return Traceds{traced_object(list)};
  };
  rules["TensorListReserve"] = [](const Visit& node) {
    List list = empty_list(node, 0);
    resize(list, integer(node, 1));
    return Traceds{traced_object(list)};
  };
  rules["TensorListFromTensor"] = [](const Visit& node) {
    const Val rows = node.val(0);
    check(rows.rank() > 0);
    return scatter(node, empty_list(node, 1), rows, axes_from(0, rows.dims[0].fixed()), true);
  };
  rules["TensorListScatter"] = rules["TensorListScatterV2"] = [](const Visit& node) {
    List list = empty_list(node, 2);
    const int64_t size = node.inputs.size() > 3 ? integer(node, 3) : -1;
    if (size != -1) resize(list, size);
    return scatter(node, list, node.val(0), known_value(node.inputs[1]).to_integers(), size == -1);
  };
  rules["TensorListScatterIntoExistingList"] = [](const Visit& node) {
    return scatter(node, list_of(node), node.val(1), known_value(node.inputs[2]).to_integers(),
                   true);
  };
  changing("TensorListResize",
           [](const Visit& node, List& list) { resize(list, integer(node, 1)); });
  changing("TensorListPushBack", [](const Visit& node, List& list) {
    resize(list, std::ssize(list.items) + 1);
    set(node, list, std::ssize(list.items) - 1, node.inputs[1]);
  });
  changing("TensorListSetItem", [](const Visit& node, List& list) {
    const int64_t index = integer(node, 1);
    if (index >= std::ssize(list.items) && node.attr<bool>("resize_if_index_out_of_bounds"))
      resize(list, index + 1);
    set(node, list, index, node.inputs[2]);
  });
  rules["TensorListPopBack"] = [](const Visit& node) {
    List list = list_of(node);
    const Traced last = get(node, list, std::ssize(list.items) - 1);
    list.items.pop_back();
    return Traceds{traced_object(std::move(list)), last};
  };
  rules["TensorListGetItem"] = [](const Visit& node) {
    return Traceds{get(node, list_of(node), integer(node, 1))};
  };
  rules["TensorListStack"] = [](const Visit& node) {
    const List list = list_of(node);
    const auto expected = node.attr<int64_t>("num_elements");
    check(expected == -1 || expected == std::ssize(list.items));
    return stack(node, list, axes_from(0, std::ssize(list.items)));
  };
  rules["TensorListGather"] = [](const Visit& node) {
    return stack(node, list_of(node), known_value(node.inputs[1]).to_integers());
  };
  rules["TensorListLength"] = [](const Visit& node) {
    return Traceds{traced(Tensor::scalar(static_cast<int32_t>(list_of(node).items.size())))};
  };
  rules["TensorListElementShape"] = [](const Visit& node) {
    const Traced shape = list_of(node).item_shape;
    check(!shape->known.empty() && shape->known[0].dtype() == node.output_dtype());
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
