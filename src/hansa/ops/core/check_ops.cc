// Ops that test their input: its shape, its numbers, or the rank of a prediction.
#include <cmath>

#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

std::vector<Symbol> pass_gradient(const GradientContext& c) { return {c.grad()}; }

void infer_ensure_shape(const OpCall& call) {
  const auto& stated = call.attr<Shape>("shape");
  const auto merged = stated.merge(call.shape(0));
  if (!merged) throw ValueError("expected the shape {}, got {}", stated, call.shape(0));
  call.outputs[0].shape = *merged;
}

Kernel prepare_check_numerics(const OpCall& call) {
  return {[message = call.attr<std::string>("message")](const KernelContext& c) {
    dispatch(kFloatingTypes, c.input(0).dtype(), [&]<typename T>() {
      for (size_t at = 0; at < c.input(0).size(); ++at) {
        const Arithmetic<T> value = c.in<T>(0)[at];
        if (!std::isfinite(value))
          throw ExecutionError("{}: the element at position {} is {}", message, at, value);
      }
    });
    c.output() = c.take_input(0);
  }};
}

void infer_in_top_k(const OpCall& call) {
  check_indices(call, 1);
  call.shape_of_rank(2, 0);
  const auto rows = call.shape_of_rank(0, 2).slice(0, 1).merge(call.shape(1));
  if (!rows) {
    throw ValueError("predictions of shape {} need one target per row, got the shape {}",
                     call.shape(0), call.shape(1));
  }
  call.outputs[0].shape = *rows;
}

/// Ties count as in. A row with a bad target, or a score that is not finite, does not.
void in_top_k(const KernelContext& c) {
  const int64_t classes = c.input(0).shape()[1];
  const Indices targets(c.input(1));
  const int64_t k = Indices(c.input(2))[0];
  for (int64_t row = 0; row < targets.size(); ++row) {
    const std::span scores(c.in<float>(0) + row * classes, classes);
    const int64_t target = targets[row];
    c.out<bool>()[row] =
        target >= 0 && target < classes &&
        std::ranges::all_of(scores, [](float score) { return std::isfinite(score); }) &&
        std::ranges::count_if(scores, [&](float score) { return score > scores[target]; }) < k;
  }
}

void infer_broadcast_args(const OpCall& call) {
  check_indices(call, 0);
  const int64_t a = call.shape_of_rank(0, 1)[0];
  const int64_t b = call.shape_of_rank(1, 1)[0];
  call.outputs[0].shape = {a == kUnknown || b == kUnknown ? kUnknown : std::max(a, b)};
}

Kernel prepare_broadcast_args(const OpCall& call) {
  return {[shape = broadcast_shapes(call.spelled_shape(0), call.spelled_shape(1))](
              const KernelContext& c) {
    for (int axis = 0; axis < shape.rank(); ++axis) set_index(c.output(), axis, shape[axis]);
  }};
}

}  // namespace

void register_check_ops(OpRegistry& ops) {
  ops.add("EnsureShape(input: T) -> (output: T)",
          {.kind = OpKind::kView, .infer = infer_ensure_shape, .gradient = pass_gradient});
  ops.add("CheckNumerics(tensor: T) -> (output: T)", {.kind = OpKind::kProduce,
                                                      .accepts = is_floating,
                                                      .infer = infer_like_input,
                                                      .prepare = prepare_check_numerics,
                                                      .gradient = pass_gradient});
  ops.add("InTopKV2(predictions: float32, targets: T, k: T) -> (precision: bool)",
          {.infer = infer_in_top_k,
           .prepare = [](const OpCall&) { return Kernel{in_top_k}; },
           .gradient = no_gradient});
  ops.add("BroadcastArgs(s0: T, s1: T) -> (r0: T)", {.value_inputs = {0, 1},
                                                     .infer = infer_broadcast_args,
                                                     .prepare = prepare_broadcast_args,
                                                     .gradient = no_gradient});
}

}  // namespace hansa::internal
