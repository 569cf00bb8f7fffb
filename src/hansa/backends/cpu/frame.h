// Internal. One thread's state for running one plan.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hansa/backends/cpu/plan.h"

namespace hansa::engine {

class Frame {
 public:
  explicit Frame(std::shared_ptr<const Plan> plan);

  const Plan& plan() const { return *plan_; }
  /// True while it runs: a function that reaches itself again needs another frame.
  bool is_busy() const { return busy_; }

  /// As `Callable::call`. The arguments must have the dtypes and shapes of the plan's parameters.
  void run(std::span<Tensor> arguments, std::vector<Tensor>& results, Invocation& invocation);

 private:
  void bind_arena(std::byte* arena);
  void run_step(const Step& step, KernelContext& context);
  void make_output(const Step::OwnedOutput& output);
  void check_outputs(const Instruction& instruction) const;
  void drop_owned();

  std::shared_ptr<const Plan> plan_;
  std::vector<Tensor> slots_;
  /// The inputs and then the outputs of each step, one step after another.
  std::vector<Tensor*> operands_;
  std::byte* arena_ = nullptr;
  bool busy_ = false;
};

}  // namespace hansa::engine
