// Tensor lists. An op that changes one does so in place if nothing else holds it.
#include "hansa/ops/rules.h"
#include "hansa/ops/tf/list_gradients.h"
#include "hansa/ops/tf/tensor_list.h"

namespace hansa::internal {
namespace {

/// Spelled as sizes with -1 for the unknown ones, or as a scalar -1 for an unknown rank.
Shape to_partial_shape(const Tensor& sizes) {
  if (is_integer(sizes.dtype())) {
    const std::vector<int64_t> dims = sizes.to_integers();
    if (sizes.rank() == 0 && dims[0] == kUnknown) return Shape::unknown_rank();
    if (sizes.rank() == 1) return Shape(dims);
  }
  throw ValueError("an item's shape is a vector of sizes or -1, got {}", sizes);
}

const TensorList& list_in(const Tensor& tensor) { return handle_as<TensorList>(tensor, "a list"); }

/// The first input, which must hold `dtype`.
const TensorList& read_list(const KernelContext& c, DType dtype) {
  const TensorList& list = list_in(c.input(0));
  list.check_dtype(dtype);
  return list;
}

TensorList& give_list(const KernelContext& c, const TensorList& list) {
  auto copy = std::make_shared<TensorList>(list);
  c.output() = Tensor::scalar<Handle>(copy);
  return *copy;
}

/// Passes the first input on as the first output, where it may be changed.
TensorList& change_list(const KernelContext& c) {
  Tensor tensor = c.take_input(0);
  auto& list = handle_as<TensorList>(tensor, "a list");
  if (!tensor.is_unique() || tensor.item<Handle>().use_count() != 1) return give_list(c, list);
  c.output() = std::move(tensor);
  return list;
}

int32_t integer(const KernelContext& c, size_t input) { return c.input(input).item<int32_t>(); }

void empty(const KernelContext& c, DType dtype) {
  give_list(c, TensorList({dtype, to_partial_shape(c.input(0))}, integer(c, 1)));
}

void reserve(const KernelContext& c, DType dtype) {
  give_list(c, TensorList({dtype, to_partial_shape(c.input(0))})).resize(integer(c, 1));
}

void from_tensor(const KernelContext& c, DType dtype) {
  const Tensor& rows = c.input(0);
  const Shape shape = to_partial_shape(c.input(1));
  if (rows.rank() == 0 || !shape.covers(rows.shape().slice(1)))
    throw ExecutionError("the rows of {} do not have the shape {}", rows.spec(), shape);
  TensorList& list = give_list(c, TensorList({dtype, shape}));
  for (int64_t row = 0; row < rows.shape()[0]; ++row) list.push(rows.row(row));
}

void split(const KernelContext& c, DType dtype) {
  const Shape shape = to_partial_shape(c.input(1));
  if (shape.is_scalar()) throw ExecutionError("the parts of a tensor cannot be scalars");
  std::vector<Tensor> parts = split_rows(c.input(0), c.input(2));
  TensorList& list = give_list(c, TensorList({dtype, shape}));
  for (Tensor& part : parts) list.push(std::move(part));
}

void scatter_rows(TensorList& list, const Tensor& rows, const Tensor& indices, bool may_grow) {
  int64_t row = 0;
  for (const int64_t index : row_indices(indices, rows)) {
    if (may_grow && index >= list.size()) list.resize(index + 1);
    list.set(index, rows.row(row++));
  }
}

void scatter(const KernelContext& c, DType dtype) {
  TensorList& list = give_list(c, TensorList({dtype, to_partial_shape(c.input(2))}));
  const int32_t size = c.inputs.size() > 3 ? integer(c, 3) : -1;
  if (size != -1) list.resize(size);
  scatter_rows(list, c.input(0), c.input(1), size == -1);
}

void scatter_into(const KernelContext& c, DType dtype) {
  read_list(c, dtype);
  scatter_rows(change_list(c), c.input(1), c.input(2), true);
}

void push_back(const KernelContext& c, DType /*dtype*/) { change_list(c).push(c.take_input(1)); }

void pop_back(const KernelContext& c, DType dtype) {
  const int64_t size = read_list(c, dtype).size();
  if (size == 0) throw ExecutionError("cannot pop from an empty list");
  TensorList& list = change_list(c);
  c.output(1) = list.get(size - 1, to_partial_shape(c.input(1)));
  list.resize(size - 1);
}

void get_item(const KernelContext& c, DType dtype) {
  c.output() = read_list(c, dtype).get(integer(c, 1), to_partial_shape(c.input(2)));
}

Kernel prepare_set_item(const OpCall& call) {
  return {[may_grow = call.attr<bool>("resize_if_index_out_of_bounds")](const KernelContext& c) {
    TensorList& list = change_list(c);
    const int64_t index = integer(c, 1);
    if (may_grow && index >= list.size()) list.resize(index + 1);
    list.set(index, c.take_input(2));
  }};
}

Kernel prepare_stack(const OpCall& call) {
  return {[dtype = call.outputs[0].dtype,
           size = call.attr<int64_t>("num_elements")](const KernelContext& c) {
    const TensorList& list = read_list(c, dtype);
    if (size != -1 && size != list.size())
      throw ExecutionError("expected a list of {} items, got {}", size, list.size());
    c.output() = list.stack(to_partial_shape(c.input(1)));
  }};
}

void gather(const KernelContext& c, DType dtype) {
  c.output() =
      read_list(c, dtype).gather(c.input(1).values<int32_t>(), to_partial_shape(c.input(2)));
}

Kernel prepare_concat(const OpCall& call) {
  return {[dtype = call.outputs[0].dtype,
           shape = call.attr<Shape>("element_shape")](const KernelContext& c) {
    std::tie(c.output(0), c.output(1)) = read_list(c, dtype).concat(shape, {});
  }};
}

void concat_v2(const KernelContext& c, DType dtype) {
  std::tie(c.output(0), c.output(1)) =
      read_list(c, dtype).concat(to_partial_shape(c.input(1)), c.input(2).values<int64_t>());
}

Kernel prepare_element_shape(const OpCall& call) {
  return {[dtype = call.outputs[0].dtype](const KernelContext& c) {
    const Shape& shape = list_in(c.input(0)).items().shape;
    c.output() = shape.has_rank() ? integer_tensor(dtype, {shape.rank()}, shape.to_vector())
                                  : integer_tensor(dtype, {}, {kUnknown});
  }};
}

/// For ops on a tensor of lists: the output gets a copy of each, which `change` is given.
void change_each(const KernelContext& c, DType dtype,
                 const std::function<void(TensorList&, size_t)>& change) {
  Tensor lists(DType::kVariant, c.input(0).shape());
  for (size_t index = 0; index < lists.size(); ++index) {
    auto list = std::make_shared<TensorList>(list_in(Tensor::scalar(c.in<Handle>(0)[index])));
    list->check_dtype(dtype);
    change(*list, index);
    lists.mutable_data<Handle>()[index] = std::move(list);
  }
  c.output() = std::move(lists);
}

void push_back_batch(const KernelContext& c, DType dtype) {
  const Tensor& rows = c.input(1);
  if (rows.rank() == 0 || c.input(0).shape() != rows.shape().slice(0, 1)) {
    throw ExecutionError("expected one list per row of {}, got {}", rows.spec(), c.input(0).spec());
  }
  change_each(c, dtype, [&](TensorList& list, int64_t index) { list.push(rows.row(index)); });
}

void concat_lists(const KernelContext& c, DType dtype) {
  if (c.input(0).shape() != c.input(1).shape())
    throw ExecutionError("cannot join {} with {}", c.input(0).spec(), c.input(1).spec());
  change_each(c, dtype, [&](TensorList& list, size_t index) {
    const Tensor other = Tensor::scalar(c.in<Handle>(1)[index]);
    const TensorList& tail = list_in(other);
    if (tail.items() != list.items())
      throw ExecutionError("cannot join lists of {} and {}", list.items(), tail.items());
    const int64_t head = list.size();
    list.resize(head + tail.size());
    for (int64_t item = 0; item < tail.size(); ++item) {
      if (tail.find(item).is_valid()) list.set(head + item, tail.find(item));
    }
  });
}

/// What is known of the items of the first input, to which the last input may add.
Shape item_shape(const OpCall& call) {
  if (call.inputs[0].spelled) return *call.inputs[0].spelled;
  const Tensor& hint = call.inputs.back().value;
  return hint.is_valid() ? to_partial_shape(hint) : Shape::unknown_rank();
}

Shape stacked_shape(const OpCall& call, int64_t count) {
  const Shape item = item_shape(call);
  return item.has_rank() ? Shape{count}.concat(item) : item;
}

void infer_from_tensor(const OpCall& call) {
  infer_scalar(call);
  if (call.shape(0).rank() > 0) call.outputs[0].spelled = call.shape(0).slice(1);
}

void infer_pop_back(const OpCall& call) {
  infer_scalar(call);
  call.outputs[0].spelled = call.inputs[0].spelled;
  call.outputs[1].shape = item_shape(call);
}

void infer_item(const OpCall& call) { call.outputs[0].shape = item_shape(call); }

void infer_stack(const OpCall& call) {
  call.outputs[0].shape = stacked_shape(call, call.attr<int64_t>("num_elements"));
}

void infer_gather(const OpCall& call) {
  call.outputs[0].shape = stacked_shape(call, call.shape(1).elements());
}

void infer_concat(const OpCall& call) { call.outputs[1].shape = {kUnknown}; }
void infer_lists(const OpCall& call) { call.outputs[0].shape = call.shape(0); }

}  // namespace

void register_list_ops(OpRegistry& ops) {
  using Infer = void (*)(const OpCall&);
  const auto add = [&](std::string_view signature, Infer infer,
                       std::function<Kernel(const OpCall&)> prepare, Attrs defaults = {}) {
    ops.add(signature, {.defaults = std::move(defaults),
                        .kind = OpKind::kProduce,
                        .infer = infer,
                        .prepare = std::move(prepare),
                        .gradient = list_gradient(signature.substr(0, signature.find('(')))});
  };
  const auto typed = [](void (*run)(const KernelContext&, DType)) {
    return [run](const OpCall& call) -> Kernel {
      return {[run, dtype = call.attr<DType>("element_dtype")](const KernelContext& c) {
        run(c, dtype);
      }};
    };
  };
  const auto change = [&](std::string_view head, void (*run)(const KernelContext&, DType),
                          Infer infer = infer_scalar) {
    add(fmt::format("TensorList{} -> (output_handle: variant)", head), infer, typed(run));
  };

  add("EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)",
      infer_scalar, typed(empty));
  add("TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant)",
      infer_scalar, typed(reserve));
  change("FromTensor(tensor: element_dtype, element_shape: shape_type)", from_tensor,
         infer_from_tensor);
  change("Split(tensor: element_dtype, element_shape: shape_type, lengths: int64)", split);
  change("Scatter(tensor: element_dtype, indices: int32, element_shape: shape_type)", scatter);
  change(
      "ScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type, "
      "num_elements: int32)",
      scatter);

  change("ScatterIntoExistingList(input_handle: variant, tensor: element_dtype, indices: int32)",
         scatter_into);
  change("PushBack(input_handle: variant, tensor: element_dtype)", push_back);
  add("TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> "
      "(output_handle: variant)",
      infer_scalar, prepare_set_item, {{"resize_if_index_out_of_bounds", false}});
  add("TensorListResize(input_handle: variant, size: int32) -> (output_handle: variant)",
      infer_scalar, [](const OpCall&) -> Kernel {
        return {[](const KernelContext& c) { change_list(c).resize(integer(c, 1)); }};
      });
  add("TensorListPopBack(input_handle: variant, element_shape: int32) -> "
      "(output_handle: variant, tensor: element_dtype)",
      infer_pop_back, typed(pop_back));
  add("TensorListPushBackBatch(input_handles: variant, tensor: element_dtype) -> "
      "(output_handles: variant)",
      infer_lists, typed(push_back_batch));
  add("TensorListConcatLists(input_a: variant, input_b: variant) -> (output: variant)", infer_lists,
      typed(concat_lists));

  add("TensorListLength(input_handle: variant) -> (length: int32)", infer_scalar,
      [](const OpCall&) -> Kernel {
        return {[](const KernelContext& c) {
          c.output() = Tensor::scalar(static_cast<int32_t>(list_in(c.input(0)).size()));
        }};
      });
  add("TensorListElementShape(input_handle: variant) -> (element_shape: shape_type)", nullptr,
      prepare_element_shape);
  add("TensorListGetItem(input_handle: variant, index: int32, element_shape: Tshape) -> "
      "(item: element_dtype)",
      infer_item, typed(get_item));
  add("TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype)",
      infer_stack, prepare_stack, {{"num_elements", -1}});
  add("TensorListGather(input_handle: variant, indices: int32, element_shape: int32) -> "
      "(values: element_dtype)",
      infer_gather, typed(gather));
  add("TensorListConcat(input_handle: variant) -> (tensor: element_dtype, lengths: int64)",
      infer_concat, prepare_concat, {{"element_shape", Shape::unknown_rank()}});
  add("TensorListConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: int64) "
      "-> (tensor: element_dtype, lengths: int64)",
      infer_concat, typed(concat_v2));
}

}  // namespace hansa::internal
