// Ops that make dense tensors from sparse ones, which are indices, values and a shape.
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

/// The indices must have one row per value, and one column per axis of `dense`.
void check_sparse(const Shape& indices, const Shape& values, const Shape& dense) {
  const auto merged = indices.merge({kUnknown, dense.rank()});
  if (!merged || !values.merge({(*merged)[0]})) {
    throw ValueError("indices of shape {} and values of shape {} do not make a tensor of shape {}",
                     indices, values, dense);
  }
}

/// Where one entry lies, by `strides`. Throws unless its index is within `dense`.
int64_t offset_of(const Indices& indices, int64_t entry, const Shape& dense,
                  const Strides& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < dense.rank(); ++axis)
    offset += indices.below(dense.dims()[axis], entry * dense.rank() + axis) * strides[axis];
  return offset;
}

/// Into a vector, the indices may also be a vector or a scalar.
Shape index_matrix(const Shape& indices) {
  if (indices.is_scalar()) return {1, 1};
  return indices.rank() == 1 ? indices.concat({1}) : indices;
}

void infer_to_dense(const OpCall& call) {
  check_indices(call, 0);
  call.shape_of_rank(3, 0);
  const Shape& dense = call.outputs[0].shape = call.spelled_shape(1);
  check_sparse(index_matrix(call.shape(0)),
               call.shape(2).is_scalar() ? Shape::unknown_rank() : call.shape(2), dense);
}

Kernel prepare_to_dense(const OpCall& call) {
  const Shape& dense = call.outputs[0].shape;
  // The indices into a scalar take no memory, however many they are.
  const int64_t entries = index_matrix(call.shape(0))[0];
  if (dense.is_scalar() && entries > 1) throw ValueError("a scalar has no {} entries", entries);
  return {[dense, entries, strides = dense_strides(dense), repeats = call.shape(2).is_scalar(),
           ordered = call.attr<bool>("validate_indices")](const KernelContext& c) {
    fill_with(c.output(), c.input(3));
    const Indices indices(c.input(0));
    for (int64_t entry = 0, last = -1; entry < entries; ++entry) {
      const int64_t offset = offset_of(indices, entry, dense, strides);
      if (ordered && offset <= last) {
        throw ExecutionError("index {}, of entry {}, is repeated or out of order",
                             c.input(0).row(entry), entry);
      }
      copy_elements(c.input(2), repeats ? 0 : entry, c.output(), offset, 1);
      last = offset;
    }
  }};
}

Grads to_dense_gradient(const GradientContext& c) {
  const Symbol indices =
      c.inputs[0].shape().rank() == 2 ? c.inputs[0] : reshape(c.inputs[0], {-1, 1});
  const Symbol picked = c.graph().apply("GatherNd", {c.grad(), indices});
  return {{}, {}, unbroadcast(picked, c.inputs[2]), reduce_sum(c.grad()) - reduce_sum(picked)};
}

Shape reduced_shape(const OpCall& call, bool keep_dims) {
  const Shape dense = call.spelled_shape(2);
  const auto axes = call.integers(3);
  if (!axes || !dense.has_rank()) return Shape::unknown_rank();
  std::vector<bool> reduced(dense.rank());
  for (const int64_t axis : *axes) reduced[normalize_axis(axis, dense.rank())] = true;
  std::vector<int64_t> dims;
  for (int axis = 0; axis < dense.rank(); ++axis) {
    if (keep_dims || !reduced[axis]) dims.push_back(reduced[axis] ? 1 : dense[axis]);
  }
  return Shape(dims);
}

void infer_reduce(const OpCall& call) {
  check_sparse(call.shape(0), call.shape(1), call.spelled_shape(2));
  if (call.shape(3).rank() > 1)
    throw ValueError("the axes must be a scalar or a vector, got {}", call.shape(3));
  call.outputs[0].shape = reduced_shape(call, call.attr<bool>("keep_dims"));
}

/// Only the values that are present take part. Where there are none, the result is zero.
Kernel reduce_kernel(const OpCall& call, Combine combine) {
  const Shape dense = call.spelled_shape(2);
  return {.run =
              [dense, strides = broadcast_strides(reduced_shape(call, true), dense),
               loop = RowLoop(combine, call.dtype(1))](const KernelContext& c) {
                fill_zeros(c.output());
                auto* seen = static_cast<bool*>(c.scratch);
                std::fill_n(seen, c.output().size(), false);
                const Indices indices(c.input(0));
                for (int64_t entry = 0; entry < std::ssize(c.input(1)); ++entry) {
                  const int64_t offset = offset_of(indices, entry, dense, strides);
                  if (seen[offset]) loop(c.input(1), entry, c.output(), offset, 1);
                  if (!seen[offset]) copy_elements(c.input(1), entry, c.output(), offset, 1);
                  seen[offset] = true;
                }
              },
          .scratch_bytes = static_cast<size_t>(call.outputs[0].shape.elements())};
}

Grads reduce_sum_gradient(const GradientContext& c) {
  const GraphBuilder& graph = c.graph();
  // The indices along the reduced axes become zero, modulo sizes of one.
  const Symbol& dense = c.inputs[2];
  const Symbol axes = graph.apply("FloorMod", {reshape(c.inputs[3], {-1, 1}), size_of(dense)});
  const Symbol ones = cast(ones_like(reshape(axes, {-1})), DType::kInt64);
  const Symbol kept = graph.apply("TensorScatterUpdate", {dense, axes, ones});
  return {{},
          graph.apply("GatherNd",
                      {reshape(c.grad(), kept), graph.apply("FloorMod", {c.inputs[0], kept})})};
}

void infer_product(const OpCall& call) {
  check_indices(call, 0);
  const auto a = call.spelled_shape(2).merge({kUnknown, kUnknown});
  if (!a) throw ValueError("the sparse tensor must be a matrix, got {}", call.spelled_shape(2));
  check_sparse(call.shape(0), call.shape(1), *a);
  const Shape b = call.shape_of_rank(3, 2);
  const int a_rows = call.attr<bool>("adjoint_a") ? 1 : 0;
  const int b_rows = call.attr<bool>("adjoint_b") ? 1 : 0;
  if (!Shape{(*a)[1 - a_rows]}.merge({b[b_rows]})) {
    throw ValueError("matrices of shapes {} and {} cannot be multiplied", *a, b);
  }
  call.outputs[0].shape = {(*a)[a_rows], b[1 - b_rows]};
}

template <typename T>
Arithmetic<T> conjugate_if(bool conjugate, T value) {
  if constexpr (kIsComplex<T>) return conjugate ? std::conj(value) : value;
  return value;
}

template <typename T>
void multiply(const Shape& a, bool adjoint_a, bool adjoint_b, const KernelContext& c) {
  fill_zeros(c.output());
  const Indices indices(c.input(0));
  const int64_t columns = c.output().shape()[1];
  const int64_t step = adjoint_b ? c.input(3).shape()[1] : 1;
  for (int64_t entry = 0; entry < std::ssize(c.input(1)); ++entry) {
    int64_t row = indices.below(a[0], 2 * entry);
    int64_t inner = indices.below(a[1], 2 * entry + 1);
    if (adjoint_a) std::swap(row, inner);
    if (columns == 0) continue;
    const auto scale = conjugate_if(adjoint_a, c.in<T>(1)[entry]);
    const T* b = c.in<T>(3) + inner * (adjoint_b ? 1 : columns);
    T* out = c.out<T>() + row * columns;
    for (int64_t at = 0; at < columns; ++at) {
      out[at] = static_cast<T>(
          kAdd(Arithmetic<T>(out[at]), kMultiply(scale, conjugate_if(adjoint_b, b[at * step]))));
    }
  }
}

constexpr auto kProductTypes = kInexactTypes + TypeSet<int32_t>();

Kernel prepare_product(const OpCall& call) {
  return {[run = dispatch(kProductTypes, call.dtype(1), []<typename T>() { return &multiply<T>; }),
           a = call.spelled_shape(2), adjoint_a = call.attr<bool>("adjoint_a"),
           adjoint_b = call.attr<bool>("adjoint_b")](const KernelContext& c) {
    run(a, adjoint_a, adjoint_b, c);
  }};
}

Grads product_gradient(const GradientContext& c) {
  const GraphBuilder& graph = c.graph();
  const bool adjoint_a = get_attr<bool>(c.attrs, "adjoint_a");
  const auto as_used = [&](const Symbol& b) {
    return get_attr<bool>(c.attrs, "adjoint_b") ? transpose(b, {1, 0}) : b;
  };
  const BuiltNode& columns = graph.add("Unpack", {c.inputs[0]}, {{"num", 2}, {"axis", 1}});
  const Symbol terms =
      graph.apply("Gather", {c.grad(), graph.output(columns, adjoint_a ? 1 : 0)}) *
      graph.apply("Gather", {as_used(c.inputs[3]), graph.output(columns, adjoint_a ? 0 : 1)});
  const Symbol of_b =
      graph.apply("SparseTensorDenseMatMul", {c.inputs[0], c.inputs[1], c.inputs[2], c.grad()},
                  {{"adjoint_a", !adjoint_a}});
  return {{}, reduce_sum(terms, {1}), {}, as_used(of_b)};
}

}  // namespace

void register_sparse_ops(OpRegistry& ops) {
  ops.add(
      "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
      "default_value: T) -> (dense: T)",
      {.defaults = {{"validate_indices", true}},
       .value_inputs = {1},
       .infer = infer_to_dense,
       .prepare = prepare_to_dense,
       .gradient = to_dense_gradient});
  const auto add = [&](std::string_view name, Combine combine, GradientRule gradient) {
    ops.add(fmt::format("SparseReduce{}(input_indices: int64, input_values: T, input_shape: int64, "
                        "reduction_axes: int32) -> (output: T)",
                        name),
            {.defaults = {{"keep_dims", false}},
             .accepts = is_numeric,
             .value_inputs = {2, 3},
             .infer = infer_reduce,
             .prepare = [=](const OpCall& call) { return reduce_kernel(call, combine); },
             .gradient = std::move(gradient)});
  };
  add("Sum", Combine::kAdd, reduce_sum_gradient);
  add("Max", Combine::kMaximum, {});
  ops.add(
      "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) -> "
      "(product: T)",
      {.defaults = {{"adjoint_a", false}, {"adjoint_b", false}},
       .accepts = [](DType dtype) { return is_in(kProductTypes, dtype); },
       .value_inputs = {2},
       .infer = infer_product,
       .prepare = prepare_product,
       .gradient = product_gradient});
}

}  // namespace hansa::internal
