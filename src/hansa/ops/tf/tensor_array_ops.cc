// Tensor arrays and stacks: the mutable lists of graphs that loop with `Switch` and `Merge`.
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_set>

#include "hansa/ops/rules.h"
#include "hansa/ops/tf/tensor_list.h"

namespace hansa::internal {
namespace {

struct TensorArray : Opaque {
  explicit TensorArray(const TensorSpec& items) : list(items), shape(items.shape) {
    // Arrays could otherwise hold each other, and never be freed.
    if (items.dtype == DType::kResource) throw ExecutionError("an array cannot hold resources");
  }

  void write(int64_t index, Tensor value) {
    if (may_grow && index >= list.size()) list.resize(index + 1);
    const Tensor& old = list.find(index);
    if (!shape.covers(value.shape()))
      throw ExecutionError("the array's items have the shape {}, not {}", shape, value.shape());
    if (was_read.contains(index)) throw ExecutionError("item {} has already been read", index);
    if (old.is_valid() && !adds_writes) throw ExecutionError("item {} is already written", index);
    if (same_shapes) shape = value.shape();
    list.set(index, old.is_valid() ? add_values(old, value) : std::move(value));
  }

  void mark_read(int64_t index) {
    if (!was_read.insert(index).second && reads_once)
      throw ExecutionError("item {} was cleared when it was read; unset clear_after_read", index);
  }

  std::mutex mutex;
  TensorList list;
  /// What the list says of its items' shape, and what `same_shapes` has added.
  Shape shape;
  bool may_grow = false;
  bool reads_once = false;
  bool same_shapes = false;
  bool adds_writes = false;
  bool closed = false;
  std::unordered_set<int64_t> was_read;
  /// The number of items that a split wrote. A gradient joins only those, however it has grown.
  std::optional<int64_t> split_count;
  /// By source.
  std::map<std::string, Handle> gradients;
  /// For a gradient: the items that it is the gradient of, and the sizes that go before theirs.
  std::optional<TensorList> primal;
  Shape outer;

  /// The shape of an item, as far as it is known even if the item is not written.
  Shape shape_of(int64_t index) const {
    if (!primal || index < 0 || index >= primal->size()) return shape;
    const Tensor& item = primal->find(index);
    return item.is_valid() ? outer.concat(item.shape()) : shape;
  }
};

Tensor flow() { return Tensor::scalar(0.0F); }

using ArrayKernel = std::function<void(const KernelContext&, TensorArray&)>;

Kernel on_array(ArrayKernel run) {
  return {[run = std::move(run)](const KernelContext& c) {
    auto& array = handle_as<TensorArray>(c.input(0), "a tensor array or a stack");
    const std::lock_guard lock(array.mutex);
    if (array.closed) throw ExecutionError("it has been closed");
    run(c, array);
  }};
}

Kernel prepare_array(const OpCall& call) {
  return {[items = TensorSpec{call.attr<DType>("dtype"), call.attr<Shape>("element_shape")},
           may_grow = call.attr<bool>("dynamic_size"),
           reads_once = call.attr<bool>("clear_after_read"),
           same_shapes = call.attr<bool>("identical_element_shapes")](const KernelContext& c) {
    auto array = std::make_shared<TensorArray>(items);
    array->list.resize(c.input(0).item<int32_t>());
    array->may_grow = may_grow;
    array->reads_once = reads_once;
    array->same_shapes = same_shapes;
    c.output(0) = resource_tensor(std::move(array));
    c.output(1) = flow();
  }};
}

Kernel prepare_gradient(const OpCall& call) {
  return on_array(
      [source = call.attr<std::string>("source")](const KernelContext& c, TensorArray& array) {
        Handle& found = array.gradients[source];
        if (!found) {
          const Shape outer = c.inputs.size() > 2 ? Shape(c.input(2).to_integers()) : Shape();
          auto gradient = std::make_shared<TensorArray>(
              TensorSpec{array.list.items().dtype,
                         array.shape.has_rank() ? outer.concat(array.shape) : array.shape});
          gradient->list.resize(array.list.size());
          gradient->adds_writes = gradient->reads_once = true;
          gradient->primal = array.list;
          gradient->outer = outer;
          gradient->split_count = array.split_count;
          array.may_grow = false;
          found = std::move(gradient);
        }
        c.output(0) = resource_tensor(found);
        c.output(1) = flow();
      });
}

void write_item(const KernelContext& c, TensorArray& array) {
  array.write(c.input(1).item<int32_t>(), c.take_input(2));
  c.output() = flow();
}

void scatter(const KernelContext& c, TensorArray& array) {
  int64_t row = 0;
  for (const int32_t index : row_indices(c.input(1), c.input(2)))
    array.write(index, c.input(2).row(row++));
  c.output() = flow();
}

void split(const KernelContext& c, TensorArray& array) {
  std::vector<Tensor> parts = split_rows(c.input(1), c.input(2));
  if (std::ssize(parts) < array.list.size()) {
    throw ExecutionError("expected a length for each of {} items, got {}", array.list.size(),
                         parts.size());
  }
  int64_t index = 0;
  for (Tensor& part : parts) array.write(index++, std::move(part));
  if (!array.primal) array.split_count = index;
  c.output() = flow();
}

/// The items, with zeros for those that are not written.
TensorList read_items(TensorArray& array, std::span<const int32_t> indices, const Shape& hint) {
  TensorList items({array.list.items().dtype, array.shape});
  for (const int32_t index : indices) {
    const Shape known = array.shape_of(index);
    items.push(array.list.get(index, known.is_static() ? known : hint));
    array.mark_read(index);
  }
  return items;
}

void read_item(const KernelContext& c, TensorArray& array) {
  const int32_t index = c.input(1).item<int32_t>();
  c.output() = array.list.get(index, array.shape_of(index));
  array.mark_read(index);
}

Kernel prepare_gather(const OpCall& call) {
  call.shape_of_rank(1, 1);
  return on_array(
      [shape = call.attr<Shape>("element_shape")](const KernelContext& c, TensorArray& array) {
        c.output() = read_items(array, c.input(1).values<int32_t>(), shape).stack(shape);
      });
}

Kernel prepare_concat(const OpCall& call) {
  const auto& row = call.attr<Shape>("element_shape_except0");
  return on_array([shape = row.has_rank() ? Shape{kUnknown}.concat(row) : row](
                      const KernelContext& c, TensorArray& array) {
    const int64_t size = array.list.size();
    std::vector<int32_t> indices(array.primal ? array.split_count.value_or(size) : size);
    std::iota(indices.begin(), indices.end(), 0);
    std::tie(c.output(0), c.output(1)) = read_items(array, indices, shape).concat(shape, {});
  });
}

Kernel prepare_stack(const OpCall& call) {
  return {[dtype = call.attr<DType>("elem_type")](const KernelContext& c) {
    const TensorSpec items{dtype, Shape::unknown_rank()};
    auto stack = std::make_shared<TensorArray>(items);
    stack->list = TensorList(items, c.input(0).item<int32_t>());
    c.output() = resource_tensor(std::move(stack));
  }};
}

void push(const KernelContext& c, TensorArray& stack) {
  stack.list.push(c.input(1));
  c.output() = c.take_input(1);
}

void pop(const KernelContext& c, TensorArray& stack) {
  if (stack.list.size() == 0) throw ExecutionError("cannot pop from an empty stack");
  c.output() = stack.list.get(stack.list.size() - 1, stack.shape);
  stack.list.resize(stack.list.size() - 1);
}

void infer_handle_and_flow(const OpCall& call) {
  call.outputs[0].shape = call.outputs[1].shape = {};
}

}  // namespace

void register_tensor_array_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view signature, void (*infer)(const OpCall&),
                       std::function<Kernel(const OpCall&)> prepare, Attrs defaults = {}) {
    ops.add(signature, {.defaults = std::move(defaults),
                        .kind = OpKind::kProduce,
                        .stateful = true,
                        .infer = infer,
                        .prepare = std::move(prepare)});
  };
  const auto plain = [](void (*run)(const KernelContext&, TensorArray&)) {
    return [run](const OpCall&) { return on_array(run); };
  };
  const auto close = plain([](const KernelContext&, TensorArray& array) {
    array.closed = true;
    array.list.resize(0);
  });
  const Shape any = Shape::unknown_rank();

  add("TensorArrayV3(size: int32) -> (handle: resource, flow: float32)", infer_handle_and_flow,
      prepare_array,
      {{"element_shape", any},
       {"dynamic_size", false},
       {"clear_after_read", true},
       {"identical_element_shapes", false},
       {"tensor_array_name", ""}});
  for (const char* head :
       {"GradV3(handle: resource, flow_in: float32)",
        "GradWithShape(handle: resource, flow_in: float32, shape_to_prepend: int32)"}) {
    add(fmt::format("TensorArray{} -> (grad_handle: resource, flow_out: float32)", head),
        infer_handle_and_flow, prepare_gradient);
  }
  for (const auto& [head, run] :
       {std::pair("WriteV3(handle: resource, index: int32, value: T", &write_item),
        std::pair("ScatterV3(handle: resource, indices: int32, value: T", &scatter),
        std::pair("SplitV3(handle: resource, value: T, lengths: int64", &split)}) {
    add(fmt::format("TensorArray{}, flow_in: float32) -> (flow_out: float32)", head), infer_scalar,
        plain(run));
  }
  add("TensorArrayReadV3(handle: resource, index: int32, flow_in: float32) -> (value: dtype)",
      nullptr, plain(read_item));
  add("TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32) -> (value: dtype)",
      nullptr, prepare_gather, {{"element_shape", any}});
  add("TensorArrayConcatV3(handle: resource, flow_in: float32) -> (value: dtype, lengths: int64)",
      nullptr, prepare_concat, {{"element_shape_except0", any}});
  add("TensorArraySizeV3(handle: resource, flow_in: float32) -> (size: int32)", infer_scalar,
      plain([](const KernelContext& c, TensorArray& array) {
        c.output() = Tensor::scalar(static_cast<int32_t>(array.list.size()));
      }));
  add("TensorArrayCloseV3(handle: resource) -> ()", nullptr, close);

  add("StackV2(max_size: int32) -> (handle: resource)", infer_scalar, prepare_stack,
      {{"stack_name", ""}});
  add("StackPushV2(handle: resource, elem: T) -> (output: T)", nullptr, plain(push),
      {{"swap_memory", false}});
  add("StackPopV2(handle: resource) -> (elem: elem_type)", nullptr, plain(pop));
  add("StackCloseV2(handle: resource) -> ()", nullptr, close);
}

}  // namespace hansa::internal
