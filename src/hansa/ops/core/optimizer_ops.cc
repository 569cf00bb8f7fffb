// The ops that update a variable and its optimizer's slots in place.
#include <cmath>

#include "hansa/backends/cpu/kernels/adam.h"
#include "hansa/ops/variable.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::internal {
namespace {

constexpr size_t kMostVariables = 4;
constexpr size_t kMostScalars = 6;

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

// A rule updates one element `x` of each variable, given its gradient and the scalars `s`.

template <typename S>
auto adam_rate(const S& s) {
  return s[2] * std::sqrt(1 - s[1]) / (1 - s[0]);
}

constexpr auto kAdam = [](auto& x, auto g, const auto& s, bool nesterov) {
  auto& [var, m, v] = x;
  m += (g - m) * (1 - s[3]);
  v += (g * g - v) * (1 - s[4]);
  var -= (nesterov ? g * (1 - s[3]) + s[3] * m : m) * adam_rate(s) / (std::sqrt(v) + s[5]);
};
constexpr auto kAmsgrad = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, m, v, most] = x;
  m += (g - m) * (1 - s[3]);
  v += (g * g - v) * (1 - s[4]);
  most = std::max(most, v);
  var -= m * adam_rate(s) / (std::sqrt(most) + s[5]);
};
constexpr auto kAdaMax = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, m, v] = x;
  m += (g - m) * (1 - s[2]);
  v = std::max(s[3] * v, std::abs(g));
  var -= s[1] / (1 - s[0]) * (m / (v + s[4]));
};
constexpr auto kMomentum = [](auto& x, auto g, const auto& s, bool nesterov) {
  auto& [var, accum] = x;
  accum = accum * s[1] + g;
  var -= nesterov ? g * s[0] + accum * s[1] * s[0] : accum * s[0];
};
constexpr auto kKerasMomentum = [](auto& x, auto g, const auto& s, bool nesterov) {
  auto& [var, accum] = x;
  accum = accum * s[1] - g * s[0];
  var += nesterov ? accum * s[1] - g * s[0] : accum;
};
// The first version has no epsilon, which leaves that scalar zero.
constexpr auto kAdagrad = [](auto& x, auto g, const auto& s, bool update_slots) {
  auto& [var, accum] = x;
  if (update_slots) accum += g * g;
  var -= g * s[0] / (std::sqrt(accum) + s[1]);
};
constexpr auto kAdadelta = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, accum, accum_update] = x;
  accum = accum * s[1] + g * g * (1 - s[1]);
  const auto update = std::sqrt(accum_update + s[2]) / std::sqrt(accum + s[2]) * g;
  var -= update * s[0];
  accum_update = accum_update * s[1] + update * update * (1 - s[1]);
};
constexpr auto kRmsProp = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, square, mom] = x;
  square += (g * g - square) * (1 - s[1]);
  mom = mom * s[2] + g * s[0] / std::sqrt(square + s[3]);
  var -= mom;
};
constexpr auto kCenteredRmsProp = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, mean, square, mom] = x;
  square += (g * g - square) * (1 - s[1]);
  mean += (g - mean) * (1 - s[1]);
  mom = mom * s[2] + g * s[0] / std::sqrt(square - mean * mean + s[3]);
  var -= mom;
};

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
void add(OpRegistry& ops, std::string_view name, const std::vector<std::string>& inputs,
         const Attrs& flag = {}) {
  using Rule = std::remove_reference_t<decltype(kRule)>;
  const auto find_loop = [](DType dtype) {
    return dispatch(kFloatingTypes, dtype,
                    []<typename T>() -> StepLoop { return step_loop<T, kVariables, Rule>; });
  };
  add_optimizer(ops, name, inputs, kVariables, find_loop, flag);
}

}  // namespace

void register_optimizer_ops(OpRegistry& ops) {
  const Attrs nesterov = {{"use_nesterov", false}};
  const Attrs slots = {{"update_slots", true}};
  add<3, kAdam>(
      ops, "Adam",
      {"var", "m", "v", "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon", "grad"},
      nesterov);
  add<4, kAmsgrad>(ops, "AdamWithAmsgrad",
                   {"var", "m", "v", "vhat", "beta1_power", "beta2_power", "lr", "beta1", "beta2",
                    "epsilon", "grad"});
  add<3, kAdaMax>(ops, "AdaMax",
                  {"var", "m", "v", "beta1_power", "lr", "beta1", "beta2", "epsilon", "grad"});
  add<2, kMomentum>(ops, "Momentum", {"var", "accum", "lr", "grad", "momentum"}, nesterov);
  add<2, kKerasMomentum>(ops, "KerasMomentum", {"var", "accum", "lr", "grad", "momentum"},
                         nesterov);
  add<2, kAdagrad>(ops, "Adagrad", {"var", "accum", "lr", "grad"}, slots);
  add<2, kAdagrad>(ops, "AdagradV2", {"var", "accum", "lr", "epsilon", "grad"}, slots);
  add<3, kAdadelta>(ops, "Adadelta",
                    {"var", "accum", "accum_update", "lr", "rho", "epsilon", "grad"});
  add<3, kRmsProp>(ops, "RMSProp",
                   {"var", "ms", "mom", "lr", "rho", "momentum", "epsilon", "grad"});
  add<4, kCenteredRmsProp>(ops, "CenteredRMSProp",
                           {"var", "mg", "ms", "mom", "lr", "rho", "momentum", "epsilon", "grad"});
}

}  // namespace hansa::internal
