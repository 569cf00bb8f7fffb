#include "hansa/backends/cpu/frame.h"

#include "hansa/base/denormals.h"
#include "hansa/base/fetch_ahead.h"
#include "hansa/base/interrupt.h"
#include "hansa/base/nesting.h"
#include "hansa/base/profile.h"
#include "hansa/engine/evaluate.h"
#include "hansa/graph/node.h"

namespace hansa::engine {
namespace {

/// A thread has one arena for each level of nested calls, whichever plans it runs.
struct Workspace {
  std::vector<Tensor> arenas;
  int depth = 0;

  std::byte* arena(size_t bytes) {
    if (std::ssize(arenas) < depth) arenas.resize(depth);
    Tensor& block = arenas[depth - 1];
    if (!block.is_valid() || block.size() < bytes) {
      block.reset();
      block = Tensor(DType::kUInt8, {static_cast<int64_t>(bytes)});
    }
    return static_cast<std::byte*>(block.mutable_raw());
  }
};

/// Such as "MatMul [10,784] [784,200]".
std::string describe_work(const Program& program, const Instruction& instruction) {
  constexpr size_t kMostShapes = 2;
  std::string text(instruction.op->name());
  size_t shapes = 0;
  for (const Id id : instruction.inputs) {
    const Shape& shape = program.values[id].shape;
    if (!shape.is_scalar() && shapes++ < kMostShapes) text += fmt::format(" {}", shape);
  }
  return text;
}

}  // namespace

Frame::Frame(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)), slots_(plan_->homes.size()) {
  for (size_t id = 0; id < slots_.size(); ++id) {
    if (plan_->homes[id].kind == Home::Kind::kConstant)
      slots_[id] = plan_->program.values[id].value;
  }
  for (const Step& step : plan_->steps) {
    for (const Id id : step.instruction->inputs) operands_.push_back(&slots_[id]);
    for (const Id id : step.instruction->outputs) operands_.push_back(&slots_[id]);
  }
}

void Frame::bind_arena(std::byte* arena) {
  arena_ = arena;
  for (size_t id = 0; id < slots_.size(); ++id) {
    const Home& home = plan_->homes[id];
    const TensorInfo& info = plan_->program.values[id];
    if (home.kind == Home::Kind::kArena)
      slots_[id] = Tensor::borrow(info.dtype, info.shape, arena + home.offset);
  }
}

void Frame::run(std::span<Tensor> arguments, std::vector<Tensor>& results, Invocation& invocation) {
  Interruption* const interruption = Interruption::current();
  // A loop's body may have only brief steps, or none.
  if (interruption != nullptr) interruption->check();
  thread_local Workspace workspace;
  const NestingGuard guard(workspace.depth, "a chain of function calls");
  std::byte* arena = workspace.arena(plan_->arena_bytes);
  if (arena != arena_) bind_arena(arena);

  const Program& program = plan_->program;
  for (size_t index = 0; index < arguments.size(); ++index)
    slots_[program.parameters[index]] = std::move(arguments[index]);
  KernelContext context{.scratch = arena + plan_->scratch_offset, .invocation = &invocation};
  Tensor* const* operands = operands_.data();
  std::optional<DenormalMode> denormals;
  if (plan_->is_training_step) denormals.emplace(true);
  internal::FetchQueue& fetches = internal::FetchQueue::of_thread();
  busy_ = true;
  for (const Step& step : plan_->steps) {
    fetches.advance();
    const Instruction& instruction = *step.instruction;
    context.inputs = {operands, instruction.inputs.size()};
    context.outputs = {operands + context.inputs.size(), instruction.outputs.size()};
    operands += context.inputs.size() + context.outputs.size();
    const ProfiledSpan span(Profile::Level::kOp,
                            [&] { return describe_work(program, instruction); });
    try {
      if (interruption != nullptr && !step.is_brief) interruption->check();
      with_context([&] { return describe_node(instruction.name, instruction.op->name()); },
                   [&] { run_step(step, context); });
    } catch (...) {
      drop_owned();
      throw;
    }
  }
  busy_ = false;

  results.clear();
  for (size_t index = 0; index < program.results.size(); ++index) {
    Tensor& slot = slots_[program.results[index]];
    plan_->moves_result[index] != 0 ? results.push_back(std::move(slot)) : results.push_back(slot);
  }
  // One that no step read is still here.
  for (const Id id : program.parameters) slots_[id].reset();
}

void Frame::run_step(const Step& step, KernelContext& context) {
  context.last_use = step.last_use.data();
  context.node_key = step.instruction->key;
  switch (step.kind) {
    case Step::Kind::kKernel:
      for (const Step::OwnedOutput& output : step.owned_outputs) make_output(output);
      step.kernel.run(context);
      break;
    case Step::Kind::kView:
      context.output() =
          context.take_input(0).reshaped(plan_->program.values[step.instruction->outputs[0]].shape);
      break;
    case Step::Kind::kProduce:
      step.kernel.run(context);
      check_outputs(*step.instruction);
      break;
    case Step::Kind::kDynamic:
      evaluate(plan_->program, *step.instruction, context);
      check_outputs(*step.instruction);
      break;
  }
  for (const Id id : step.releases) slots_[id].reset();
}

void Frame::make_output(const Step::OwnedOutput& output) {
  const TensorInfo& info = plan_->program.values[output.value];
  for (const Id donor : output.donors) {
    if (!slots_[donor].is_unique()) continue;
    Tensor& slot = slots_[output.value] = slots_[donor];
    if (!std::ranges::equal(slot.shape().dims(), info.shape.dims(), std::equal_to<int64_t>()))
      slot = std::move(slot).reshaped(info.shape);
    return;
  }
  slots_[output.value] = Tensor(info.dtype, info.shape);
}

/// Later kernels were prepared for the inferred shapes, and would run out of bounds on others.
void Frame::check_outputs(const Instruction& instruction) const {
  for (const Id id : instruction.outputs) {
    const TensorInfo& info = plan_->program.values[id];
    if (slots_[id].dtype() == info.dtype && info.shape.covers(slots_[id].shape())) continue;
    throw ExecutionError("its output should be {}, but is {}", info.spec(), slots_[id].spec());
  }
}

void Frame::drop_owned() {
  busy_ = false;
  for (size_t id = 0; id < slots_.size(); ++id) {
    if (plan_->homes[id].kind == Home::Kind::kOwned) slots_[id].reset();
  }
}

}  // namespace hansa::engine
