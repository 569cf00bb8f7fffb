// Ops that write to a part of a variable.
#include "hansa/ops/elementwise.h"
#include "hansa/ops/slicing.h"
#include "hansa/ops/variable.h"

namespace hansa::internal {
namespace {

/// Where each update starts in a variable. An index is `depth` numbers, one for each of its first
/// axes. All are checked before any is used, so that a failed op changes nothing.
std::vector<int64_t> offsets_of(const Tensor& indices, int64_t count, int depth,
                                const Shape& shape) {
  const std::vector<int64_t> numbers = indices.to_integers();
  const Strides strides = dense_strides(shape);
  std::vector<int64_t> offsets(count);
  for (size_t position = 0; position < numbers.size(); ++position) {
    const int axis = static_cast<int>(position % depth);
    if (numbers[position] < 0 || numbers[position] >= shape[axis]) {
      throw ExecutionError("index {}, at position {}, is not in [0, {})", numbers[position],
                           position, shape[axis]);
    }
    offsets[position / depth] += numbers[position] * strides[axis];
  }
  return offsets;
}

/// With no `combine`, an update replaces what is there. `by_rows` says that each index is one
/// number, and then a scalar may stand for all the updates.
void scatter(const Tensor& indices, const Tensor& updates, bool by_rows, BinaryLoop combine,
             Tensor& value) {
  const int64_t depth = by_rows ? 1 : indices.shape()[-1];
  const Shape outer = indices.shape().slice(0, indices.rank() - (by_rows ? 0 : 1));
  if (depth < 1 || depth > value.rank()) {
    throw ExecutionError("indices of shape {} do not fit a variable of shape {}", indices.shape(),
                         value.shape());
  }
  const Shape slice = value.shape().slice(static_cast<int>(depth));
  const bool repeats = by_rows && updates.rank() == 0;
  if (!repeats && updates.shape() != outer.concat(slice)) {
    throw ExecutionError("the updates must have the shape {}, got {}", outer.concat(slice),
                         updates.shape());
  }
  const size_t length = slice.elements();
  const size_t width = size_of(value.dtype());
  size_t from = 0;
  for (const int64_t offset :
       offsets_of(indices, outer.elements(), static_cast<int>(depth), value.shape())) {
    if (combine != nullptr) {
      void* target = static_cast<std::byte*>(value.mutable_raw()) + offset * width;
      combine(target, 1, static_cast<const std::byte*>(updates.raw()) + from * width,
              repeats ? 0 : 1, target, length);
    } else if (repeats) {
      for (size_t index = 0; index < length; ++index)
        copy_elements(updates, 0, value, offset + index, 1);
    } else {
      copy_elements(updates, from, value, offset, length);
    }
    if (!repeats) from += length;
  }
}

template <typename Fn, auto kTypes = kNumericTypes>
BinaryLoop loop_of(DType dtype) {
  return dispatch(kTypes, dtype, []<typename T>() -> BinaryLoop { return binary_loop<T, Fn>; });
}

OpDef scatter_op(bool by_rows, BinaryLoop (*find_loop)(DType)) {
  return {.kind = OpKind::kProduce, .stateful = true, .prepare = [=](const OpCall& call) -> Kernel {
            const BinaryLoop combine = find_loop == nullptr ? nullptr : find_loop(call.dtype(2));
            return {[=](const KernelContext& c) {
              to_variable(c.input(0)).update(c.input(2).dtype(), [&](Tensor& value) {
                scatter(c.input(1), c.input(2), by_rows, combine, value);
              });
            }};
          }};
}

/// The value is broadcast to the slice.
Kernel prepare_slice_assign(const OpCall& call) {
  return {[masks = call.attrs](const KernelContext& c) {
    const Tensor& given = c.input(4);
    to_variable(c.input(0)).update(given.dtype(), [&](Tensor& value) {
      const std::array bounds = {TensorInfo::of(c.input(1)), TensorInfo::of(c.input(2)),
                                 TensorInfo::of(c.input(3))};
      const Slicing slicing(value.shape(), bounds, masks);
      const Shape& shape = slicing.shape();
      if (broadcast_shapes(shape, given.shape()) != shape) {
        throw ExecutionError("the slice has the shape {}, but the value has {}", shape,
                             given.shape());
      }
      Tensor part(given.dtype(), shape);
      strided_copy(StridedWalk(shape, {broadcast_strides(given.shape(), shape)}), given, 0, part);
      slicing.writer()(part, value);
    });
  }};
}

}  // namespace

void register_scatter_variable_ops(OpRegistry& ops) {
  const auto add_by_rows = [&](std::string_view name, BinaryLoop (*find_loop)(DType)) {
    ops.add(
        fmt::format(
            "ResourceScatter{}(resource: resource, indices: Tindices, updates: dtype) -> ()", name),
        scatter_op(true, find_loop));
  };
  const auto add = [&](std::string_view name, BinaryLoop (*find_loop)(DType)) {
    add_by_rows(name, find_loop);
    ops.add(fmt::format("ResourceScatterNd{}(ref: resource, indices: Tindices, updates: T) -> ()",
                        name),
            scatter_op(false, find_loop));
  };
  add("Update", nullptr);
  add("Add", loop_of<decltype(kAdd)>);
  add("Sub", loop_of<decltype(kSubtract)>);
  add("Max", loop_of<decltype(kMaximum), kRealTypes>);
  add("Min", loop_of<decltype(kMinimum), kRealTypes>);
  add_by_rows("Mul", loop_of<decltype(kMultiply)>);
  add_by_rows("Div", loop_of<decltype(kDivide)>);
  ops.add(
      "ResourceStridedSliceAssign(ref: resource, begin: Index, end: Index, strides: Index, "
      "value: T) -> ()",
      {.defaults = slice_masks(),
       .kind = OpKind::kProduce,
       .stateful = true,
       .prepare = prepare_slice_assign});
}

}  // namespace hansa::internal
