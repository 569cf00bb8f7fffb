// Ops that take a regular part of a tensor, or put parts together.
#include <cstring>

#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/slicing.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

/// An op whose output is the part of its first input that `resolve` names.
OpDef slicing_op(Slicing (*resolve)(const OpCall&), std::vector<int> value_inputs,
                 GradientRule gradient, Attrs defaults = {}) {
  return {.defaults = std::move(defaults),
          .value_inputs = std::move(value_inputs),
          .infer = [=](const OpCall& call) { call.outputs[0].shape = resolve(call).shape(); },
          .prepare = [=](const OpCall& call) -> Kernel {
            return {[read = resolve(call).reader()](const KernelContext& c) {
              read(c.input(0), c.output());
            }};
          },
          .gradient = std::move(gradient)};
}

Slicing resolve_strided(const OpCall& call) {
  return {call.shape(0), call.inputs.subspan(1), call.attrs};
}

/// The rank of the first input, and so the length of each of the others. -1 if unknown.
int common_rank(const OpCall& call) {
  int64_t rank = call.shape(0).rank();
  for (size_t input = 1; input < call.inputs.size(); ++input) {
    const int64_t length = call.shape_of_rank(input, 1)[0];
    if (rank != kUnknown && length != kUnknown && length != rank) {
      throw ValueError("input {} must have {} entries, one per axis, got {}", input, rank, length);
    }
    rank = std::max(rank, length);
  }
  return static_cast<int>(std::min<int64_t>(rank, std::numeric_limits<int>::max()));
}

Slicing resolve_slice(const OpCall& call) {
  const int rank = common_rank(call);
  if (rank < 0) return Slicing::unknown();
  const Shape whole = call.shape_of_rank(0, rank);
  const auto begins = call.integers(1);
  const auto sizes = call.integers(2);
  std::vector<AxisSlice> axes(rank);
  for (int axis = 0; axis < rank; ++axis) {
    AxisSlice& slice = axes[axis];
    if (begins) slice.begin = (*begins)[axis];
    if (sizes) slice.count = (*sizes)[axis];
    const int64_t size = whole[axis];
    if (slice.begin < 0 || slice.count < -1 ||
        (size != kUnknown && std::max<int64_t>(slice.count, 0) > size - slice.begin)) {
      throw ValueError("axis {} of the shape {} has no slice of size {} from {}", axis, whole,
                       slice.count, slice.begin);
    }
    if (slice.count == -1 && begins && sizes && size != kUnknown) slice.count = size - slice.begin;
  }
  return {whole, std::move(axes)};
}

Slicing resolve_reverse(const OpCall& call) {
  const Shape& whole = call.shape(0);
  call.shape_of_rank(1, 1);
  if (!whole.has_rank()) return Slicing::unknown();
  std::vector<AxisSlice> axes;
  for (const int64_t size : whole.dims()) axes.push_back({0, 1, size});
  for (const int64_t entry : call.integers(1).value_or(std::vector<int64_t>())) {
    AxisSlice& slice = axes[normalize_axis(entry, whole.rank())];
    if (slice.step < 0) throw ValueError("axis {} is named twice", entry);
    slice = {slice.count - 1, -1, slice.count};
  }
  return {whole, std::move(axes)};
}

Slicing resolve_strided_grad(const OpCall& call) {
  return {call.spelled_shape(0), call.inputs.subspan(1, 3), call.attrs};
}

void infer_strided_grad(const OpCall& call) {
  call.outputs[0].shape = call.spelled_shape(0);
  const Shape part = resolve_strided_grad(call).shape();
  if (!part.merge(call.shape(4))) {
    throw ValueError("the slice has the shape {}, but its gradient has {}", part, call.shape(4));
  }
}

Kernel prepare_strided_grad(const OpCall& call) {
  return {[write = resolve_strided_grad(call).writer()](const KernelContext& c) {
    std::memset(c.output().mutable_raw(), 0, c.output().bytes());
    write(c.input(4), c.output());
  }};
}

Attrs masks_of(const Attrs& attrs) {
  Attrs masks = slice_masks();
  for (auto& [name, value] : masks) value = attrs.at(name);
  return masks;
}

Symbol shape_as(const Symbol& x, const Symbol& indices) {
  return x.graph().apply("Shape", {x}, {{"out_type", indices.dtype()}});
}

Grads strided_gradient(const GradientContext& c) {
  return {c.graph().apply(
      "StridedSliceGrad",
      {shape_as(c.inputs[0], c.inputs[1]), c.inputs[1], c.inputs[2], c.inputs[3], c.grad()},
      masks_of(c.attrs))};
}

Grads strided_grad_gradient(const GradientContext& c) {
  Grads grads(4);
  grads.push_back(c.graph().apply("StridedSlice", {c.grad(), c.inputs[1], c.inputs[2], c.inputs[3]},
                                  masks_of(c.attrs)));
  return grads;
}

Grads slice_gradient(const GradientContext& c) {
  const Symbol& begin = c.inputs[1];
  return {c.graph().apply("StridedSliceGrad",
                          {shape_as(c.inputs[0], begin), begin,
                           begin + shape_as(c.outputs[0], begin), ones_like(begin), c.grad()})};
}

void infer_concat(const OpCall& call) {
  const size_t parts = call.inputs.size() - 1;
  if (parts == 0) throw ValueError("there is nothing to concatenate");
  const auto ranked = std::ranges::max(call.inputs.first(parts), {},
                                       [](const TensorInfo& part) { return part.shape.rank(); });
  const auto given = scalar_integer(call, parts);
  if (!ranked.shape.has_rank()) return;
  Shape& shape = call.outputs[0].shape = Shape::unknown_dims(ranked.shape.rank());
  if (!given) return;
  const int axis = normalize_axis(*given, shape.rank());
  int64_t total = 0;
  for (size_t part = 0; part < parts; ++part) {
    const Shape own = call.shape_of_rank(part, shape.rank());
    const auto merged = shape.merge(own.with_dim(axis, kUnknown));
    if (!merged) {
      throw ValueError("the shapes {} and {} may differ only along axis {}", shape, own, axis);
    }
    shape = *merged;
    if (total == kUnknown || own[axis] == kUnknown) {
      total = kUnknown;
    } else if (__builtin_add_overflow(total, own[axis], &total)) {
      throw LimitError("the result has too many elements");
    }
  }
  shape = shape.with_dim(axis, total);
}

Kernel prepare_concat(const OpCall& call) {
  const Shape& shape = call.outputs[0].shape;
  const int axis = normalize_axis(*scalar_integer(call, call.inputs.size() - 1), shape.rank());
  const size_t rows = shape.elements() == 0 ? 0 : shape.slice(0, axis).elements();
  return {[rows](const KernelContext& c) {
    size_t done = 0;
    for (size_t row = 0; row < rows; ++row) {
      for (const Tensor* part : c.inputs.first(c.inputs.size() - 1)) {
        const size_t width = part->size() / rows;
        copy_elements(*part, row * width, c.output(), done, width);
        done += width;
      }
    }
  }};
}

Grads concat_gradient(const GradientContext& c) {
  const GraphBuilder& graph = c.graph();
  const Symbol rank = graph.apply("Rank", {c.outputs[0]});
  const Symbol axis = graph.apply("FloorMod", {cast(c.inputs.back(), DType::kInt32), rank});
  const Symbol along =
      graph.apply("OneHot", {axis, rank, scalar_like(rank, 1), scalar_like(rank, 0)});
  Symbol begin = zeros_like(along);
  Grads grads;
  for (const Symbol& part : c.inputs.first(c.inputs.size() - 1)) {
    const Symbol size = shape_of(part);
    grads.push_back(graph.apply("Slice", {c.grad(), begin, size}));
    begin = begin + size * along;
  }
  return grads;
}

void infer_tile(const OpCall& call) {
  const int rank = common_rank(call);
  if (rank < 0) return;
  std::vector<int64_t> dims = call.shape_of_rank(0, rank).to_vector();
  const Shape multiples = call.spelled_shape(1);
  for (int axis = 0; axis < rank; ++axis)
    dims[axis] = Shape{dims[axis], multiples[axis]}.elements();
  call.outputs[0].shape = Shape(dims);
}

/// Each axis of the result is two: which copy, and where in it.
Kernel prepare_tile(const OpCall& call) {
  const Strides dense = dense_strides(call.shape(0));
  const Shape multiples = call.spelled_shape(1);
  std::vector<int64_t> dims;
  Strides strides;
  for (int axis = 0; axis < multiples.rank(); ++axis) {
    dims.insert(dims.end(), {multiples[axis], call.shape(0)[axis]});
    strides.insert(strides.end(), {0, dense[axis]});
  }
  return {[walk = StridedWalk(Shape(dims), {strides})](const KernelContext& c) {
    strided_copy(walk, c.input(0), 0, c.output());
  }};
}

Grads tile_gradient(const GradientContext& c) {
  const Symbol split = reshape(stack({c.inputs[1], shape_as(c.inputs[0], c.inputs[1])}, 1), {-1});
  const Symbol count = size_of(split);
  const Symbol copies =
      c.graph().apply("Range", {scalar_like(count, 0), count, scalar_like(count, 2)});
  return {c.graph().apply("Sum", {reshape(c.grad(), split), copies})};
}

}  // namespace

void register_slice_ops(OpRegistry& ops) {
  ops.add("StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> (output: T)",
          slicing_op(resolve_strided, {1, 2, 3}, strided_gradient, slice_masks()));
  ops.add("Slice(input: T, begin: Index, size: Index) -> (output: T)",
          slicing_op(resolve_slice, {1, 2}, slice_gradient));
  ops.add("ReverseV2(tensor: T, axis: Tidx) -> (output: T)",
          slicing_op(resolve_reverse, {1}, [](const GradientContext& c) -> Grads {
            return {c.graph().apply("ReverseV2", {c.grad(), c.inputs[1]})};
          }));
  ops.add(
      "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, dy: T) -> "
      "(output: T)",
      {.defaults = slice_masks(),
       .accepts = is_plain,
       .value_inputs = {0, 1, 2, 3},
       .infer = infer_strided_grad,
       .prepare = prepare_strided_grad,
       .gradient = strided_grad_gradient});
  ops.add("ConcatV2(values: N*T, axis: Tidx) -> (output: T)", {.value_inputs = {-1},
                                                               .infer = infer_concat,
                                                               .prepare = prepare_concat,
                                                               .gradient = concat_gradient});
  ops.add("Tile(input: T, multiples: Tmultiples) -> (output: T)", {.value_inputs = {1},
                                                                   .copies_if_same_size = true,
                                                                   .infer = infer_tile,
                                                                   .prepare = prepare_tile,
                                                                   .gradient = tile_gradient});
}

}  // namespace hansa::internal
