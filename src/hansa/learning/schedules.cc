#include "hansa/learning/schedules.h"

#include <numbers>

#include "hansa/learning/checks.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

/// `factor` takes the round as a float64.
Schedule scaled_rate(double rate, const std::function<Symbol(const Symbol& round)>& factor) {
  check_non_negative("learning_rate", rate);
  return [=](const Symbol& round) {
    return cast(rate * factor(cast(round, DType::kFloat64)), DType::kFloat32);
  };
}

void check_at_most_one(std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) throw ValueError("{} must be from 0 to 1, got {}", name, value);
}

}  // namespace

Schedule constant_rate(double rate) {
  return scaled_rate(rate, [](const Symbol& round) { return scalar_like(round, 1); });
}

Schedule exponential_decay(double rate, double decay, int64_t every) {
  check_at_most_one("decay", decay);
  check_count("every", every);
  return scaled_rate(rate, [=](const Symbol& round) {
    return pow(decay, floor(round / static_cast<double>(every)));
  });
}

Schedule cosine_decay(double rate, int64_t rounds, double final_fraction) {
  check_count("rounds", rounds);
  check_at_most_one("final_fraction", final_fraction);
  return scaled_rate(rate, [=](const Symbol& round) {
    const Symbol angle = std::numbers::pi * minimum(round / static_cast<double>(rounds), 1);
    return final_fraction + (1 - final_fraction) / 2 * (1 + round.graph().apply("Cos", {angle}));
  });
}

Schedule inverse_sqrt_decay(double rate, int64_t every) {
  check_count("every", every);
  return scaled_rate(
      rate, [=](const Symbol& round) { return rsqrt(1 + round / static_cast<double>(every)); });
}

Schedule with_warmup(const Schedule& schedule, int64_t rounds) {
  check_count("the rounds of warm-up", rounds);
  return [=](const Symbol& round) {
    const Symbol share = (cast(round, DType::kFloat32) + 1) / static_cast<double>(rounds);
    return schedule(round) * minimum(share, 1);
  };
}

Optimizer with_schedule(const Optimizer& inner, const Schedule& schedule) {
  Optimizer outer{.is_elementwise = inner.is_elementwise};
  outer.initial_state = [inner](const GraphBuilder& graph, const Type& weights) {
    return Symbols{{"step", zeros(graph, {DType::kInt32})},
                   {"optimizer", inner.initial_state(graph, weights)}};
  };
  outer.next = [=](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
    const Symbols hparams = leafwise::with_field(inner.get_hparams(state["optimizer"]),
                                                 "learning_rate", schedule(state["step"]));
    const OptimizerStep step =
        inner.next(inner.set_hparams(state["optimizer"], hparams), weights, gradients);
    return OptimizerStep{{{"step", state["step"] + 1}, {"optimizer", step.state}}, step.weights};
  };
  outer.get_hparams = [inner](const Symbols& state) {
    return inner.get_hparams(state["optimizer"]);
  };
  outer.set_hparams = [inner](const Symbols& state, const Symbols& hparams) {
    return leafwise::with_field(state, "optimizer", inner.set_hparams(state["optimizer"], hparams));
  };
  return outer;
}

}  // namespace hansa::learning
