// The ops that update a variable and its optimizer's slots in place.
#include "hansa/backends/cpu/kernels/adam.h"
#include "hansa/ops/core/update_rules.h"
#include "hansa/ops/variable.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::internal {
namespace {

using namespace update_rules;

constexpr size_t kMostVariables = 4;

/// One run of one op. Variables and scalars are in the order of its signature.
struct Step {
  std::array<void*, kMostVariables> variables{};
  std::array<double, kMostScalars> scalars{};
  const void* grad = nullptr;
  size_t count = 0;
  /// The op's boolean attribute, if it has one.
  bool flag = false;
};
using StepLoop = void (*)(const Step& step);

template <typename T, size_t kVariables, typename Rule>
void step_loop(const Step& given) {
  // A copy cannot alias the variables, so the loop keeps it in registers.
  const Step step = given;
  const auto* const grad = static_cast<const T*>(step.grad);
  const auto variable = [&](size_t k) { return static_cast<T*>(step.variables[k]); };
  std::array<Arithmetic<T>, kMostScalars> s{};
  std::ranges::copy(step.scalars, s.begin());
  if constexpr (std::is_same_v<T, float> && std::is_same_v<Rule, decltype(kAdam)>) {
    if (!step.flag) {
      return kernels::adam_step({adam_rate(s), s[3], s[4], s[5]}, grad, variable(0), variable(1),
                                variable(2), step.count);
    }
  }
  for (size_t i = 0; i < step.count; ++i) {
    std::array<Arithmetic<T>, kVariables> x;
    for (size_t k = 0; k < kVariables; ++k) x[k] = variable(k)[i];
    Rule()(x, static_cast<Arithmetic<T>>(grad[i]), s, step.flag);
    for (size_t k = 0; k < kVariables; ++k) variable(k)[i] = static_cast<T>(x[k]);
  }
}

/// Holds every variable of a step at once. Taking them in the order of their addresses keeps two
/// threads from waiting for each other.
struct Update {
  const Tensor& grad;
  StepLoop loop;
  Step step;
  size_t left = 0;
  /// Each with the number of its input.
  std::array<std::pair<Variable*, size_t>, kMostVariables> order{};

  void add(Variable* variable) {
    const size_t input = left;
    size_t at = left++;
    for (; at > 0 && !std::less()(order[at - 1].first, variable); --at) {
      if (order[at - 1].first == variable)
        throw ExecutionError("inputs {} and {} are the same variable", order[at - 1].second, input);
      order[at] = order[at - 1];
    }
    order[at] = {variable, input};
  }

  void run() {
    if (left == 0) return loop(step);
    order[--left].first->update(grad.dtype(), [this](Tensor& value) {
      if (value.shape() != grad.shape()) {
        throw ExecutionError("the variable of input {} has the shape {}, but the gradient has {}",
                             order[left].second, value.shape(), grad.shape());
      }
      step.variables[order[left].second] = value.mutable_raw();
      run();
    });
  }
};

struct Layout {
  size_t variables = 0;
  /// The index of the gradient. Every other input that is no variable is a scalar.
  size_t grad = 0;
};

Kernel step_kernel(Layout layout, StepLoop loop, bool flag) {
  return {[=](const KernelContext& c) {
    const Tensor& grad = c.input(layout.grad);
    Update update{grad, loop, {.grad = grad.raw(), .count = grad.size(), .flag = flag}};
    size_t scalars = 0;
    for (size_t input = 0; input < c.inputs.size(); ++input) {
      if (input < layout.variables) {
        update.add(&to_variable(c.input(input)));
      } else if (input != layout.grad) {
        update.step.scalars[scalars++] =
            dispatch(kFloatingTypes, grad.dtype(),
                     [&]<typename T>() -> double { return c.input(input).item<T>(); });
      }
    }
    update.run();
  }};
}

void add_optimizer(OpRegistry& ops, std::string_view name, const std::vector<std::string>& inputs,
                   size_t variables, StepLoop (*find_loop)(DType), const Attrs& flag) {
  const Layout layout{variables,
                      static_cast<size_t>(std::ranges::find(inputs, "grad") - inputs.begin())};
  std::vector<std::string> typed;
  for (const std::string& input : inputs)
    typed.push_back(input + (typed.size() < variables ? ": resource" : ": T"));
  const auto infer = [layout](const OpCall& call) {
    for (size_t input = 0; input < call.inputs.size(); ++input) {
      if (input >= layout.variables) {
        if (input != layout.grad) call.shape_of_rank(input, 0);
      } else if (!held_shape(call.inputs[input]).merge(call.shape(layout.grad))) {
        throw ValueError("the gradient has the shape {}, but the variable of input {} has {}",
                         call.shape(layout.grad), input, held_shape(call.inputs[input]));
      }
    }
  };
  ops.add(fmt::format("ResourceApply{}({}) -> ()", name, join(typed, ", ")),
          {.defaults = flag,
           .kind = OpKind::kProduce,
           .stateful = true,
           .accepts = is_floating,
           .infer = infer,
           .prepare = [=](const OpCall& call) {
             return step_kernel(layout, find_loop(call.dtype(layout.grad)),
                                !flag.empty() && call.attr<bool>(flag.begin()->first));
           }});
}

template <size_t kVariables, const auto& kRule>
void add(OpRegistry& ops, const UpdateOp<kVariables, kRule>& op) {
  using Rule = std::remove_reference_t<decltype(kRule)>;
  const auto find_loop = [](DType dtype) {
    return dispatch(kFloatingTypes, dtype,
                    []<typename T>() -> StepLoop { return step_loop<T, kVariables, Rule>; });
  };
  add_optimizer(ops, op.name, op.inputs, kVariables, find_loop, op.flag);
}

}  // namespace

void register_optimizer_ops(OpRegistry& ops) {
  for_each_update_op([&](const auto& op) { add(ops, op); });
}

}  // namespace hansa::internal
