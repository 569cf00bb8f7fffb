// Ops that make a tensor by repeating values.
#include "hansa/ops/container.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

Kernel broadcast_input(const OpCall& call, size_t input) {
  const Shape& result = call.outputs[0].shape;
  return {[input, walk = StridedWalk(result, {broadcast_strides(call.shape(input), result)})](
              const KernelContext& c) { strided_copy(walk, c.input(input), 0, c.output()); }};
}

Kernel fill_kernel(const Tensor& scalar) {
  return {[scalar](const KernelContext& c) { fill_with(c.output(), scalar); }, {{0, 0}}};
}

Kernel prepare_zeros_like(const OpCall& call) {
  if (call.dtype(0) != DType::kVariant) return fill_kernel(Tensor::zeros(call.dtype(0), {}));
  return {[](const KernelContext& c) { c.output() = zeros_like_value(c.input(0)); }};
}

void infer_broadcast_to(const OpCall& call) {
  const Shape& from = call.shape(0);
  const Shape to = call.spelled_shape(1);
  call.outputs[0].shape = to;
  if (!from.has_rank() || !to.has_rank()) return;
  bool fits = from.rank() <= to.rank();
  for (int back = 1; fits && back <= from.rank(); ++back) {
    const int64_t size = from[-back];
    fits = size == 1 || size == kUnknown || to[-back] == kUnknown || size == to[-back];
  }
  if (!fits) throw ValueError("cannot broadcast the shape {} to {}", from, to);
}

}  // namespace

void register_fill_ops(OpRegistry& ops) {
  ops.add("Fill(dims: index_type, value: T) -> (output: T)",
          {.value_inputs = {0},
           .infer =
               [](const OpCall& call) {
                 call.shape_of_rank(1, 0);
                 call.outputs[0].shape = call.spelled_shape(0);
               },
           .prepare = [](const OpCall& call) { return broadcast_input(call, 1); },
           .gradient =
               [](const GradientContext& c) {
                 return std::vector{Symbol(), reduce_sum(reshape(c.grad(), {-1}))};
               }});
  ops.add("BroadcastTo(input: T, shape: Tidx) -> (output: T)",
          {.value_inputs = {1},
           .copies_if_same_size = true,
           .infer = infer_broadcast_to,
           .prepare = [](const OpCall& call) { return broadcast_input(call, 0); },
           .gradient =
               [](const GradientContext& c) {
                 return std::vector{unbroadcast(c.grad(), c.inputs[0])};
               }});
  ops.add(
      "ZerosLike(x: T) -> (y: T)",
      {.accepts = [](DType dtype) { return dtype == DType::kVariant || is_in(kValueTypes, dtype); },
       .infer = infer_like_input,
       .prepare = prepare_zeros_like,
       .gradient = no_gradient});
  ops.add("OnesLike(x: T) -> (y: T)",
          {.accepts = is_plain,
           .infer = infer_like_input,
           .prepare =
               [](const OpCall& call) { return fill_kernel(Tensor::full(call.dtype(0), {}, 1)); },
           .gradient = no_gradient});
}

}  // namespace hansa::internal
