// Ops that rearrange whole axes.
#include "hansa/backends/cpu/kernels/permutation.h"
#include "hansa/graph/builder.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

void infer_transpose(const OpCall& call) {
  const int64_t length = call.shape_of_rank(1, 1)[0];
  const auto permutation = call.integers(1);
  if (!permutation) {
    if (call.shape(0).has_rank()) call.outputs[0].shape = Shape::unknown_dims(call.shape(0).rank());
    return;
  }
  const Shape shape = call.shape_of_rank(0, static_cast<int>(length));
  std::vector<bool> seen(length);
  std::vector<int64_t> dims;
  for (const int64_t entry : *permutation) {
    const int axis = normalize_axis(entry, shape.rank());
    if (seen[axis]) throw ValueError("[{}] is not a permutation", join(*permutation, ","));
    seen[axis] = true;
    dims.push_back(shape[axis]);
  }
  call.outputs[0].shape = Shape(dims);
}

Kernel prepare_transpose(const OpCall& call) {
  const Strides dense = dense_strides(call.shape(0));
  Strides strides = *call.integers(1);
  for (int64_t& entry : strides) entry = normalize_axis(entry, call.shape(0).rank());
  if (call.outputs[0].dtype == DType::kFloat32) {
    if (auto tiled = kernels::Permutation::of(call.shape(0).to_vector(), strides)) {
      return {[permutation = std::move(*tiled)](const KernelContext& c) {
        permutation.run(c.in<float>(0), c.out<float>());
      }};
    }
  }
  for (int64_t& entry : strides) entry = dense[entry];
  return {[walk = StridedWalk(call.outputs[0].shape, {strides})](const KernelContext& c) {
    strided_copy(walk, c.input(0), 0, c.output());
  }};
}

std::vector<Symbol> transpose_gradient(const GradientContext& c) {
  const Tensor& permutation = c.inputs[1].info().value;
  if (!permutation.is_valid()) {
    const Symbol inverse = c.graph().apply("InvertPermutation", {c.inputs[1]});
    return {c.graph().apply("Transpose", {c.grad(), inverse})};
  }
  std::vector<int32_t> inverse(permutation.size());
  int32_t position = 0;
  for (const int64_t axis : permutation.to_integers()) {
    inverse[normalize_axis(axis, static_cast<int>(inverse.size()))] = position++;
  }
  return {transpose(c.grad(), inverse)};
}

void infer_pack(const OpCall& call) {
  if (call.inputs.empty()) throw ValueError("there is nothing to stack");
  const Shape shape = common_shape(call);
  if (!shape.has_rank()) return;
  const int axis = normalize_axis(call.attr<int64_t>("axis"), shape.rank() + 1);
  call.outputs[0].shape =
      shape.slice(0, axis).concat({std::ssize(call.inputs)}).concat(shape.slice(axis));
}

void infer_unpack(const OpCall& call) {
  const Shape& shape = call.shape(0);
  if (!shape.has_rank()) return;
  const int axis = normalize_axis(call.attr<int64_t>("axis"), shape.rank());
  if (shape[axis] != kUnknown && shape[axis] != std::ssize(call.outputs)) {
    throw ValueError("axis {} of the shape {} does not have {} slices", axis, shape,
                     call.outputs.size());
  }
  for (TensorInfo& output : call.outputs)
    output.shape = shape.slice(0, axis).concat(shape.slice(axis + 1));
}

/// Calls `move(context, part, offset in the part, offset in the whole, count)` for each stretch
/// that is contiguous in both a stacked tensor and one of its parts.
template <typename Move>
Kernel for_each_stretch(const OpCall& call, const Shape& whole, Move move) {
  const int axis = normalize_axis(call.attr<int64_t>("axis"), whole.rank());
  const size_t outer = whole.elements() == 0 ? 0 : whole.slice(0, axis).elements();
  const size_t parts = whole[axis];
  const size_t inner = whole.slice(axis + 1).elements();
  return {[=](const KernelContext& c) {
    for (size_t row = 0; row < outer; ++row) {
      for (size_t part = 0; part < parts; ++part)
        move(c, part, row * inner, (row * parts + part) * inner, inner);
    }
  }};
}

Kernel prepare_pack(const OpCall& call) {
  return for_each_stretch(
      call, call.outputs[0].shape,
      [](const KernelContext& c, size_t part, size_t in_part, size_t in_whole, size_t count) {
        copy_elements(c.input(part), in_part, c.output(), in_whole, count);
      });
}

Kernel prepare_unpack(const OpCall& call) {
  return for_each_stretch(
      call, call.shape(0),
      [](const KernelContext& c, size_t part, size_t in_part, size_t in_whole, size_t count) {
        copy_elements(c.input(0), in_whole, c.output(part), in_part, count);
      });
}

std::vector<Symbol> pack_gradient(const GradientContext& c) {
  const BuiltNode& node = c.graph().add(
      "Unpack", {c.grad()}, {{"num", std::ssize(c.inputs)}, {"axis", c.attrs.at("axis")}});
  std::vector<Symbol> grads(c.inputs.size());
  for (int index = 0; index < std::ssize(grads); ++index)
    grads[index] = c.graph().output(node, index);
  return grads;
}

std::vector<Symbol> unpack_gradient(const GradientContext& c) {
  return {c.graph().apply("Pack", all_output_grads(c), {{"axis", c.attrs.at("axis")}})};
}

}  // namespace

void register_layout_ops(OpRegistry& ops) {
  ops.add("Transpose(x: T, perm: Tperm) -> (y: T)", {.value_inputs = {1},
                                                     .infer = infer_transpose,
                                                     .prepare = prepare_transpose,
                                                     .gradient = transpose_gradient});
  ops.add("Pack(values: N*T) -> (output: T)", {.defaults = {{"axis", 0}},
                                               .copies_if_same_size = true,
                                               .infer = infer_pack,
                                               .prepare = prepare_pack,
                                               .gradient = pack_gradient});
  ops.add("Unpack(value: T) -> (output: num*T)", {.defaults = {{"axis", 0}},
                                                  .infer = infer_unpack,
                                                  .prepare = prepare_unpack,
                                                  .gradient = unpack_gradient});
}

}  // namespace hansa::internal
