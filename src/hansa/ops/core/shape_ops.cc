// Ops that read a tensor's shape, or give the same elements another one.
#include "hansa/graph/builder.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

/// For ops whose shape rule gives the outputs' values too, once the shapes are static.
Kernel prepare_inferred(const OpCall& call) {
  std::vector<Tensor> values;
  for (const TensorInfo& output : call.outputs) values.push_back(output.value);
  return {[values](const KernelContext& c) {
    for (size_t index = 0; index < values.size(); ++index) {
      copy_elements(values[index], 0, c.output(index), 0, values[index].size());
    }
  }};
}

void infer_shapes(const OpCall& call) {
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    const Shape& shape = call.shape(index);
    TensorInfo& output = call.outputs[index];
    output.shape = {shape.rank()};
    output.spelled = shape;
    if (shape.is_static())
      output.value = integer_tensor(output.dtype, output.shape, shape.to_vector());
  }
}

void set_scalar(TensorInfo& output, int64_t value) {
  output.shape = {};
  if (value != kUnknown) output.value = integer_tensor(output.dtype, {}, {value});
}

void infer_reshape(const OpCall& call) {
  const int64_t count = call.shape(0).elements();
  auto sizes = call.integers(1);
  if (!sizes) {
    // What a shape op spells has no -1 to fill in, and a scalar stands for a vector of one.
    call.outputs[0].shape = call.shape(1).is_scalar() ? Shape{kUnknown} : call.spelled_shape(1);
    if (count == kUnknown || !call.outputs[0].shape.is_static()) return;
    sizes = call.outputs[0].shape.to_vector();
  }
  const auto fail = [&] {
    throw ValueError("cannot give a tensor of shape {} the shape [{}]", call.shape(0),
                     join(*sizes, ","));
  };
  if (call.shape(1).rank() > 1 || std::ranges::count(*sizes, kUnknown) > 1) fail();
  const auto open = std::ranges::find(*sizes, kUnknown);
  if (open != sizes->end() && count != kUnknown) {
    // With a zero among the sizes, the open one is settled by the dimensions other than zero.
    const auto product = [](std::vector<int64_t> dims, bool skip_zeros) {
      std::erase_if(dims,
                    [&](int64_t size) { return size == kUnknown || (skip_zeros && size == 0); });
      return Shape(dims).elements();
    };
    const bool has_zero = std::ranges::count(*sizes, 0) > 0;
    const int64_t total = product(call.shape(0).to_vector(), has_zero);
    const int64_t rest = product(*sizes, true);
    if (total % rest != 0) fail();
    *open = total / rest;
  }
  call.outputs[0].shape = Shape(*sizes);
  if (count != kUnknown && call.outputs[0].shape.elements() != count) fail();
}

void infer_expand_dims(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const auto axes = call.integers(1);
  if (axes && axes->size() != 1) throw ValueError("expected one axis, got {}", axes->size());
  if (!shape.has_rank()) return;
  call.outputs[0].shape = Shape::unknown_dims(shape.rank() + 1);
  if (!axes) return;
  const int axis = normalize_axis(axes->front(), shape.rank() + 1);
  call.outputs[0].shape = shape.slice(0, axis).concat({1}).concat(shape.slice(axis));
}

void infer_squeeze(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const std::vector<int64_t>& listed = call.attr<AttrList>("squeeze_dims").ints;
  if (!shape.has_rank() || (listed.empty() && !shape.is_static())) return;
  std::vector<bool> dropped(shape.rank());
  for (const int64_t entry : listed) {
    const int axis = normalize_axis(entry, shape.rank());
    if (shape[axis] != 1 && shape[axis] != kUnknown) {
      throw ValueError("cannot squeeze axis {} of the shape {}", entry, shape);
    }
    dropped[axis] = true;
  }
  std::vector<int64_t> kept;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (listed.empty() ? shape[axis] != 1 : !dropped[axis]) kept.push_back(shape[axis]);
  }
  call.outputs[0].shape = Shape(kept);
}

/// For each of two broadcast operands, the axes over which its gradient is summed.
void infer_broadcast_gradient_args(const OpCall& call) {
  const std::array shapes = {call.spelled_shape(0), call.spelled_shape(1)};
  const Shape result = broadcast_shapes(shapes[0], shapes[1]);
  for (size_t side = 0; side < 2; ++side) {
    TensorInfo& output = call.outputs[side];
    output.shape = {kUnknown};
    if (!shapes[0].is_static() || !shapes[1].is_static()) continue;
    std::vector<int64_t> axes;
    const int missing = result.rank() - shapes[side].rank();
    for (int axis = 0; axis < result.rank() && shapes[0] != shapes[1]; ++axis) {
      if (axis < missing || shapes[side][axis - missing] == 1) axes.push_back(axis);
    }
    output = TensorInfo::of(integer_tensor(output.dtype, {std::ssize(axes)}, axes));
  }
}

std::vector<Symbol> restore_shape(const GradientContext& c) {
  return {reshape(c.grad(), shape_of(c.inputs[0]))};
}

}  // namespace

void register_shape_ops(OpRegistry& ops) {
  const Attrs out_type = {{"out_type", DType::kInt32}};
  ops.add("Shape(input: T) -> (output: out_type)",
          {.defaults = out_type, .infer = infer_shapes, .prepare = prepare_inferred});
  ops.add("ShapeN(input: N*T) -> (output: N*out_type)",
          {.defaults = out_type, .infer = infer_shapes, .prepare = prepare_inferred});
  ops.add(
      "Size(input: T) -> (output: out_type)",
      {.defaults = out_type,
       .infer = [](const OpCall& call) { set_scalar(call.outputs[0], call.shape(0).elements()); },
       .prepare = prepare_inferred});
  ops.add("Rank(input: T) -> (output: int32)",
          {.infer = [](const OpCall& call) { set_scalar(call.outputs[0], call.shape(0).rank()); },
           .prepare = prepare_inferred});
  ops.add("BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T)",
          {.value_inputs = {0, 1},
           .infer = infer_broadcast_gradient_args,
           .prepare = prepare_inferred});

  ops.add("Reshape(tensor: T, shape: Tshape) -> (output: T)", {.kind = OpKind::kView,
                                                               .value_inputs = {1},
                                                               .infer = infer_reshape,
                                                               .gradient = restore_shape});
  ops.add("ExpandDims(input: T, dim: Tdim) -> (output: T)", {.kind = OpKind::kView,
                                                             .value_inputs = {1},
                                                             .infer = infer_expand_dims,
                                                             .gradient = restore_shape});
  ops.add("Squeeze(input: T) -> (output: T)", {.defaults = {{"squeeze_dims", AttrList{}}},
                                               .kind = OpKind::kView,
                                               .infer = infer_squeeze,
                                               .gradient = restore_shape});
}

}  // namespace hansa::internal
