#include "hansa/backends/cpu/plan.h"

#include "hansa/graph/node.h"

namespace hansa::engine {
namespace {

constexpr int64_t kBriefElements = 1024;

Step make_step(const Program& program, const Instruction& instruction, bool use_shapes) {
  Step step{.instruction = &instruction};
  const OpKind kind = instruction.op->kind;
  if (kind != OpKind::kProduce && !(use_shapes && program.is_static(instruction))) return step;
  if (kind == OpKind::kView) {
    step.kind = Step::Kind::kView;
    return step;
  }
  step.kind = kind == OpKind::kProduce ? Step::Kind::kProduce : Step::Kind::kKernel;
  const auto is_small = [&](Id id) {
    const TensorInfo& info = program.values[id];
    return is_plain(info.dtype) && info.shape.elements() <= kBriefElements;
  };
  step.is_brief = step.kind == Step::Kind::kKernel && !instruction.is_stateful() &&
                  std::ranges::all_of(instruction.inputs, is_small) &&
                  std::ranges::all_of(instruction.outputs, is_small);
  std::vector<TensorInfo> outputs = program.infos(instruction.outputs);
  for (const TensorInfo& output : outputs) check_tensor_size(output.dtype, output.shape);
  const FunctionLoader load_function = [&](const FunctionRef& wanted) {
    for (const auto& [function, callable] : instruction.functions) {
      if (function == wanted) return callable;
    }
    throw ValueError("none of its attributes names the function '{}'", wanted.name);
  };
  step.kernel =
      instruction.op->prepare({instruction.name, *instruction.attrs,
                               program.infos(instruction.inputs), outputs, &load_function});
  return step;
}

bool is_training_step(const Program& program) {
  bool forward = false;
  bool backward = false;
  for (const Instruction& instruction : program.code) {
    if (instruction.is("MatMul") || instruction.is("_FusedMatMul"))
      (get_attr<bool>(*instruction.attrs, "transpose_a") ? backward : forward) = true;
    backward = backward || instruction.is("HansaAttentionGrad") || instruction.is("_WeightPass");
    forward = forward || instruction.is("Conv2D") || instruction.is("_FusedConv2D");
    forward = forward || instruction.is("_PooledConv2D");
    backward = backward || instruction.op->name().ends_with("Conv2DBackpropFilter");
    forward = forward || instruction.is("_Pointwise");
    backward = backward || instruction.is("_PointwiseGrad");
  }
  return forward && backward;
}

}  // namespace

std::shared_ptr<const Plan> make_plan(Program program, bool use_shapes) {
  auto plan = std::make_shared<Plan>();
  plan->program = std::move(program);
  plan->steps.reserve(plan->program.code.size());
  for (const Instruction& instruction : plan->program.code) {
    plan->steps.push_back(
        with_context([&] { return describe_node(instruction.name, instruction.op->name()); },
                     [&] { return make_step(plan->program, instruction, use_shapes); }));
  }
  plan_memory(*plan);
  plan->is_training_step = use_shapes && is_training_step(plan->program);
  return plan;
}

}  // namespace hansa::engine
