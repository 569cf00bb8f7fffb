// Products of stacks of matrices.
#include "hansa/graph/precision.h"
#include "hansa/ops/core/batched_product.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/nn.h"

namespace hansa::internal {
namespace {

Shape stack_of(const Shape& shape) { return shape.slice(0, shape.rank() - 2); }

kernels::GemmShape resolve_matrices(const OpCall& call) {
  const Shape& a = call.shape(0);
  const Shape& b = call.shape(1);
  if ((a.has_rank() && a.rank() < 2) || (b.has_rank() && b.rank() < 2))
    throw ValueError("both inputs need a rank of 2 or more, got the shapes {} and {}", a, b);
  kernels::GemmShape shape{.transpose_a = call.attr<bool>("adj_x"),
                           .transpose_b = call.attr<bool>("adj_y"),
                           .in_bfloat16 = is_in_bfloat16(call.attrs)};
  shape.m = a[shape.transpose_a ? -1 : -2];
  shape.n = b[shape.transpose_b ? -2 : -1];
  shape.k = a[shape.transpose_a ? -2 : -1];
  const int64_t rows = b[shape.transpose_b ? -1 : -2];
  if (!Shape{shape.k}.merge({rows})) {
    throw ValueError("the matrices of {} have {} columns, but those of {} have {} rows", a, shape.k,
                     b, rows);
  }
  return shape;
}

template <bool kBroadcast>
void infer_product(const OpCall& call) {
  if (call.dtype(0) != call.dtype(1) || call.dtype(0) != call.outputs[0].dtype ||
      !is_numeric(call.dtype(0))) {
    throw TypeError("the inputs and the result need one numeric dtype, got {}, {} and {}",
                    call.dtype(0), call.dtype(1), call.outputs[0].dtype);
  }
  const kernels::GemmShape shape = resolve_matrices(call);
  if (!call.shape(0).has_rank() || !call.shape(1).has_rank()) return;
  const Shape a = stack_of(call.shape(0));
  const Shape b = stack_of(call.shape(1));
  const std::optional<Shape> stack = kBroadcast ? broadcast_shapes(a, b) : a.merge(b);
  if (!stack) throw ValueError("the batch dimensions must be equal, got {} and {}", a, b);
  call.outputs[0].shape = stack->concat({shape.m, shape.n});
}

Kernel prepare_product(const OpCall& call) {
  if (call.outputs[0].shape.elements() == 0) return {[](const KernelContext& /*c*/) {}};
  const BatchedProduct product(call.dtype(0), resolve_matrices(call), stack_of(call.shape(0)),
                               stack_of(call.shape(1)), true);
  return {.run =
              [product](const KernelContext& c) {
                product.run(c.input(0).raw(), c.input(1).raw(), c.output().mutable_raw(),
                            c.scratch);
              },
          .scratch_bytes = product.scratch_bytes()};
}

std::vector<Symbol> product_gradient(const GradientContext& c) {
  const bool adj_x = get_attr<bool>(c.attrs, "adj_x");
  const bool adj_y = get_attr<bool>(c.attrs, "adj_y");
  const Symbol& x = c.inputs[0];
  const Symbol& y = c.inputs[1];
  const Symbol& g = c.grad();
  std::vector<Symbol> grads(2);
  if (c.wanted[0]) {
    grads[0] =
        unbroadcast(adj_x ? batch_matmul(y, g, adj_y, true) : batch_matmul(g, y, false, !adj_y), x);
  }
  if (c.wanted[1]) {
    grads[1] =
        unbroadcast(adj_y ? batch_matmul(g, x, true, adj_x) : batch_matmul(x, g, !adj_x, false), y);
  }
  return grads;
}

}  // namespace

void register_batch_matmul_ops(OpRegistry& ops) {
  OpDef op{.defaults = {{"adj_x", false}, {"adj_y", false}},
           .infer = infer_product<false>,
           .prepare = prepare_product,
           .gradient = product_gradient};
  ops.add("BatchMatMul(x: T, y: T) -> (output: T)", op);
  op.infer = infer_product<true>;
  ops.add("BatchMatMulV2(x: T, y: T) -> (output: T)", op);
  ops.add("BatchMatMulV3(x: Ta, y: Tb) -> (output: Tout)", op);
}

}  // namespace hansa::internal
