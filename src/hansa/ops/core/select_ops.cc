// Choosing between two tensors, element by element.
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

/// With one condition for all elements, a branch that is already in the output is not touched.
Kernel prepare_whole_select(const OpCall& call) {
  const Shape& result = call.outputs[0].shape;
  const auto walk_of = [&](size_t input) {
    return StridedWalk(result, {broadcast_strides(call.shape(input), result)});
  };
  return {[walks = std::array{walk_of(1), walk_of(2)}](const KernelContext& c) {
            const size_t branch = *c.in<bool>(0) ? 0 : 1;
            const Tensor& chosen = c.input(1 + branch);
            if (chosen.raw() != c.output().raw())
              strided_copy(walks[branch], chosen, 0, c.output());
          },
          {{0, 1}, {0, 2}}};
}

/// Without a branch, which a mask such as dropout's would keep mispredicting.
template <size_t kFalseStep>
void blend_words(const bool* condition, const void* if_true, const void* if_false, void* out,
                 size_t length) {
  using Word [[gnu::may_alias]] = uint32_t;
  const auto* bytes = reinterpret_cast<const uint8_t*>(condition);
#pragma omp simd
  for (size_t i = 0; i < length; ++i) {
    const uint32_t mask = bytes[i] != 0 ? ~0U : 0U;
    static_cast<Word*>(out)[i] = (static_cast<const Word*>(if_true)[i] & mask) |
                                 (static_cast<const Word*>(if_false)[i * kFalseStep] & ~mask);
  }
}

Kernel prepare_select(const OpCall& call) {
  if (call.shape(0).elements() == 1) return prepare_whole_select(call);
  const Shape& result = call.outputs[0].shape;
  std::vector<Strides> strides;
  for (const TensorInfo& input : call.inputs)
    strides.push_back(broadcast_strides(input.shape, result));
  return {[walk = StridedWalk(result, strides)](const KernelContext& c) {
            dispatch_by_width(c.output().dtype(), [&]<typename T>() {
              const size_t length = walk.run_length();
              const std::array steps = {walk.run_stride(0), walk.run_stride(1), walk.run_stride(2)};
              walk.for_each_run([&](size_t position, const StridedWalk::Offsets& offsets) {
                const bool* condition = c.in<bool>(0) + offsets[0];
                const T* if_true = c.in<T>(1) + offsets[1];
                const T* if_false = c.in<T>(2) + offsets[2];
                T* out = c.out<T>() + position;
                if constexpr (sizeof(T) == 4) {
                  if (steps[0] == 1 && steps[1] == 1 && (steps[2] == 0 || steps[2] == 1)) {
                    return (steps[2] == 0 ? blend_words<0> : blend_words<1>)(condition, if_true,
                                                                             if_false, out, length);
                  }
                }
                for (size_t i = 0; i < length; ++i) {
                  out[i] =
                      *(condition[i * steps[0]] ? if_true + i * steps[1] : if_false + i * steps[2]);
                }
              });
            });
          },
          {{0, 1}, {0, 2}}};
}

std::vector<Symbol> select_gradient(const GradientContext& c) {
  const Symbol zero = scalar_like(c.grad(), 0);
  std::vector<Symbol> grads(3);
  if (c.wanted[1]) grads[1] = unbroadcast(where(c.inputs[0], c.grad(), zero), c.inputs[1]);
  if (c.wanted[2]) grads[2] = unbroadcast(where(c.inputs[0], zero, c.grad()), c.inputs[2]);
  return grads;
}

/// In `Select`, a condition that is a vector chooses whole rows.
Shape aligned_condition(const Shape& condition, const Shape& branch) {
  if (condition.rank() != 1 || branch.rank() <= 1) return condition;
  return condition.concat(Shape(std::vector<int64_t>(branch.rank() - 1, 1)));
}

void infer_row_select(const OpCall& call) {
  const Shape& condition = call.shape(0);
  const auto shape = call.shape(1).merge(call.shape(2));
  if (!shape) {
    throw ValueError("the branches have different shapes, {} and {}", call.shape(1), call.shape(2));
  }
  const bool by_rows = condition.rank() == 1 && shape->rank() > 1;
  if (!condition.is_scalar() && !condition.merge(by_rows ? shape->slice(0, 1) : *shape)) {
    throw ValueError("a condition of shape {} cannot choose between tensors of shape {}", condition,
                     *shape);
  }
  call.outputs[0].shape = *shape;
}

Kernel prepare_row_select(const OpCall& call) {
  std::vector<TensorInfo> inputs(call.inputs.begin(), call.inputs.end());
  inputs[0].shape = aligned_condition(call.shape(0), call.shape(1));
  return prepare_select({call.node_name, call.attrs, inputs, call.outputs});
}

std::vector<Symbol> row_select_gradient(const GradientContext& c) {
  const Symbol zeros = zeros_like(c.grad());
  return {Symbol(), c.graph().apply("Select", {c.inputs[0], c.grad(), zeros}),
          c.graph().apply("Select", {c.inputs[0], zeros, c.grad()})};
}

}  // namespace

void register_select_ops(OpRegistry& ops) {
  ops.add(
      "Select(condition: bool, t: T, e: T) -> (output: T)",
      {.infer = infer_row_select, .prepare = prepare_row_select, .gradient = row_select_gradient});
  ops.add("SelectV2(condition: bool, t: T, e: T) -> (output: T)",
          {.infer = infer_broadcast, .prepare = prepare_select, .gradient = select_gradient});
}

}  // namespace hansa::internal
