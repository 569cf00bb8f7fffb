// Ops that bring tensors into a graph or pass them on unchanged.
#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

void infer_const(const OpCall& call) {
  const auto& value = call.attr<Tensor>("value");
  if (value.dtype() != call.outputs[0].dtype) {
    throw TypeError("the value is {}, but the attribute 'dtype' says {}", value.spec(),
                    call.outputs[0].dtype);
  }
  call.outputs[0] = TensorInfo::of(value);
}

void infer_declared(const OpCall& call) { call.outputs[0].shape = call.attr<Shape>("shape"); }

void infer_passed_on(const OpCall& call) { std::ranges::copy(call.inputs, call.outputs.begin()); }

std::vector<Symbol> pass_gradients(const GradientContext& c) {
  return {c.output_grads.begin(), c.output_grads.end()};
}

}  // namespace

void register_plumbing_ops(OpRegistry& ops) {
  ops.add(
      "Const() -> (output: dtype)",
      {.kind = OpKind::kProduce, .infer = infer_const, .prepare = [](const OpCall& call) -> Kernel {
         return {
             [value = call.attr<Tensor>("value")](const KernelContext& c) { c.output() = value; }};
       }});
  // The engine replaces a placeholder with an argument, so its kernel never runs.
  ops.add("Placeholder() -> (output: dtype)",
          {.defaults = {{"shape", Shape::unknown_rank()}},
           .kind = OpKind::kProduce,
           .infer = infer_declared,
           .prepare = [](const OpCall&) -> Kernel { throw ValueError("no argument feeds it"); }});
  ops.add("PlaceholderWithDefault(input: dtype) -> (output: dtype)",
          {.kind = OpKind::kView, .infer = infer_like_input, .gradient = pass_gradients});
  ops.add("NoOp() -> ()", {.kind = OpKind::kProduce, .prepare = [](const OpCall&) -> Kernel {
                             return {[](const KernelContext&) {}};
                           }});

  for (const char* name : {"Identity", "Snapshot"}) {
    ops.add(fmt::format("{}(input: T) -> (output: T)", name),
            {.kind = OpKind::kView, .infer = infer_passed_on, .gradient = pass_gradients});
  }
  ops.add("StopGradient(input: T) -> (output: T)",
          {.kind = OpKind::kView, .infer = infer_passed_on, .gradient = [](const GradientContext&) {
             return std::vector<Symbol>();
           }});
  ops.add("IdentityN(input: *T) -> (output: *T)", {.kind = OpKind::kProduce,
                                                   .infer = infer_passed_on,
                                                   .prepare = [](const OpCall&) -> Kernel {
                                                     return {[](const KernelContext& c) {
                                                       for (size_t index = 0;
                                                            index < c.inputs.size(); ++index)
                                                         c.output(index) = c.take_input(index);
                                                     }};
                                                   },
                                                   .gradient = pass_gradients});
}

}  // namespace hansa::internal
