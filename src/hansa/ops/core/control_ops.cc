// Ops that call functions once, on a condition or in a loop, and assertions.
#include "hansa/autodiff/function_rules.h"
#include "hansa/ops/function_calls.h"

namespace hansa::internal {
namespace {

/// Calls a function on the node's inputs from `first` on, for the node's outputs.
void call_once(const CallablePtr& function, const KernelContext& c, size_t first) {
  std::vector<Tensor> arguments = take_inputs(c, first, c.inputs.size());
  std::vector<Tensor> results;
  FunctionCalls(function, c, c.inputs.size()).call(arguments, results, c.outputs.size());
  give_outputs(c, results);
}

Kernel prepare_if(const OpCall& call) {
  return {[branches =
               std::array{load_function(call, "else_branch"), load_function(call, "then_branch")}](
              const KernelContext& c) { call_once(branches[truth(c.input(0)) ? 1 : 0], c, 1); }};
}

Kernel prepare_case(const OpCall& call) {
  std::vector<CallablePtr> branches;
  for (const FunctionRef& branch : call.attr<AttrList>("branches").functions)
    branches.push_back((*call.load_function)(branch));
  if (branches.empty()) throw ValueError("it has no branches");
  return {[branches](const KernelContext& c) {
    // The last branch is also the default, for a negative index too.
    const auto index = static_cast<size_t>(c.input(0).item<int32_t>());
    call_once(branches[std::min(index, branches.size() - 1)], c, 1);
  }};
}

void infer_while(const OpCall& call) {
  infer_recorded_shapes(call);
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    // TensorFlow requires a loop to pass its handles on unchanged.
    if (call.dtype(index) == DType::kResource) call.outputs[index] = call.inputs[index];
  }
}

Kernel prepare_while(const OpCall& call) {
  return {[cond = load_function(call, "cond"),
           body = load_function(call, "body")](const KernelContext& c) {
    const size_t count = c.inputs.size();
    FunctionCalls condition = FunctionCalls(cond, c, count).fork(0);
    FunctionCalls step = FunctionCalls(body, c, count).fork(1);
    std::vector<Tensor> state = take_inputs(c, 0, count);
    for (std::vector<Tensor> next; condition.test(state); state.swap(next))
      step.call(state, next, count);
    give_outputs(c, state);
  }};
}

Kernel prepare_assert(const OpCall& call) {
  return {[shown = static_cast<size_t>(call.attr<int64_t>("summarize"))](const KernelContext& c) {
    if (c.input(0).item<bool>()) return;
    std::string message = "assertion failed:";
    for (const Tensor* data : c.inputs.subspan(1)) {
      const bool is_text = data->dtype() == DType::kString && data->rank() == 0;
      message += ' ' + (is_text ? data->item<std::string>() : to_string(*data, shown));
    }
    throw ExecutionError("{}", message);
  }};
}

}  // namespace

void register_control_ops(OpRegistry& ops) {
  // An engine inlines these, so they have no kernel.
  ops.add("PartitionedCall(args: *Tin) -> (output: *Tout)", {.gradient = call_gradient});
  ops.add("StatefulPartitionedCall(args: *Tin) -> (output: *Tout)",
          {.stateful = true, .gradient = call_gradient});

  // Whichever name a node has, the engine finds out from its functions whether it is stateful.
  for (const char* prefix : {"", "Stateless"}) {
    const auto add = [&](std::string_view signature, void (*infer)(const OpCall&),
                         Kernel (*prepare)(const OpCall&),
                         std::vector<Symbol> (*gradient)(const GradientContext&)) {
      ops.add(fmt::format("{}{}", prefix, signature), {.defaults = {{"output_shapes", AttrList{}}},
                                                       .kind = OpKind::kProduce,
                                                       .infer = infer,
                                                       .prepare = prepare,
                                                       .gradient = gradient});
    };
    add("If(cond: Tcond, input: *Tin) -> (output: *Tout)", infer_recorded_shapes, prepare_if,
        branch_gradient);
    add("Case(branch_index: int32, input: *Tin) -> (output: *Tout)", infer_recorded_shapes,
        prepare_case, branch_gradient);
    add("While(input: *T) -> (output: *T)", infer_while, prepare_while, loop_gradient);
  }

  ops.add("Assert(condition: bool, data: *T) -> ()",
          {.defaults = {{"summarize", 3}}, .stateful = true, .prepare = prepare_assert});
}

}  // namespace hansa::internal
