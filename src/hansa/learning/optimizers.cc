#include "hansa/learning/optimizers.h"

#include <limits>

#include "hansa/learning/checks.h"
#include "hansa/learning/elementwise_optimizer.h"
#include "hansa/learning/optimizer_defs.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using elementwise::fraction;
using elementwise::non_negative;
using elementwise::Part;
using elementwise::Slice;

Part preconditioner(double first = 0) {
  check_non_negative("initial_preconditioner", first);
  return {"preconditioner", Part::kPerWeight, first};
}

std::vector<Part> adam_parts(const AdamOptions& options, double first_preconditioner = 0) {
  return {non_negative("learning_rate", options.learning_rate),
          fraction("beta_1", options.beta_1),
          fraction("beta_2", options.beta_2),
          non_negative("epsilon", options.epsilon),
          {"step", Part::kStep},
          {"accumulator", Part::kPerWeight},
          preconditioner(first_preconditioner)};
}

/// The root has no derivative at zero, where a weight without a gradient stays. The floor gives a
/// step one, and is far too small to show beside an epsilon.
Symbol root(const Symbol& squares) {
  const bool is_wide = squares.dtype() == DType::kFloat64;
  return sqrt(maximum(
      squares, is_wide ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min()));
}

/// Adam's step, given the next preconditioner.
void adaptive_step(Slice& s, const Symbol& next_preconditioner) {
  const auto correction = [&](std::string_view beta) {
    return 1 - pow(cast(s[beta], DType::kFloat64), cast(s["step"], DType::kFloat64));
  };
  const Symbol rate = s["learning_rate"] *
                      cast(sqrt(correction("beta_2")) / correction("beta_1"), s.weight.dtype());
  s.slots = {s.slots[0] + (s.gradient - s.slots[0]) * (1 - s["beta_1"]), next_preconditioner};
  s.weight = s.weight - rate * s.slots[0] / (root(s.slots[1]) + s["epsilon"]);
}

void adam_step(Slice& s) {
  adaptive_step(s, s.slots[1] + (square(s.gradient) - s.slots[1]) * (1 - s["beta_2"]));
}

/// `inner`, on the gradients that `change` makes of the weights and the gradients.
Optimizer with_gradients(const Optimizer& inner,
                         const std::function<Symbols(const Symbols&, const Symbols&)>& change) {
  Optimizer outer = inner;
  outer.next = [next = inner.next, change](const Symbols& state, const Symbols& weights,
                                           const Symbols& gradients) {
    return next(state, weights,
                gradients.leaves().empty() ? gradients : change(weights, gradients));
  };
  return outer;
}

/// The parameters that Adam and its kin share.
template <typename Options>
std::vector<declared::Parameter> adam_parameters(const Options& defaults) {
  return {declared::number("learning_rate", defaults.learning_rate),
          declared::number("beta_1", defaults.beta_1), declared::number("beta_2", defaults.beta_2),
          declared::number("epsilon", defaults.epsilon)};
}

template <typename Options>
Options adam_options(const declared::Values& values) {
  return {values.number("learning_rate"), values.number("beta_1"), values.number("beta_2"),
          values.number("epsilon")};
}

}  // namespace

Optimizer sgd(double learning_rate, double momentum) {
  std::vector<Part> parts = {non_negative("learning_rate", learning_rate)};
  if (momentum != 0) {
    parts.push_back(fraction("momentum", momentum));
    parts.push_back({"accumulator", Part::kPerWeight});
  }
  return elementwise::optimizer_of(parts, [](Slice& s) {
    if (!s.slots.empty()) s.gradient = s.slots[0] = s["momentum"] * s.slots[0] + s.gradient;
    s.weight = s.weight - s["learning_rate"] * s.gradient;
  });
}

Optimizer adam(const AdamOptions& options) {
  return elementwise::optimizer_of(adam_parts(options), adam_step);
}

Optimizer adamw(const AdamOptions& options, double weight_decay) {
  std::vector<Part> parts = adam_parts(options);
  parts.push_back(non_negative("weight_decay", weight_decay));
  return elementwise::optimizer_of(parts, [](Slice& s) {
    s.weight = s.weight - s["learning_rate"] * s["weight_decay"] * s.weight;
    adam_step(s);
  });
}

Optimizer yogi(const YogiOptions& options) {
  const AdamOptions shared{options.learning_rate, options.beta_1, options.beta_2, options.epsilon};
  return elementwise::optimizer_of(
      adam_parts(shared, options.initial_preconditioner), [](Slice& s) {
        const Symbol squares = square(s.gradient);
        adaptive_step(s, s.slots[1] + (1 - s["beta_2"]) * sign(squares - s.slots[1]) * squares);
      });
}

Optimizer adagrad(double learning_rate, double initial_preconditioner, double epsilon) {
  return elementwise::optimizer_of(
      {non_negative("learning_rate", learning_rate), non_negative("epsilon", epsilon),
       preconditioner(initial_preconditioner)},
      [](Slice& s) {
        s.slots[0] = s.slots[0] + square(s.gradient);
        s.weight = s.weight - s["learning_rate"] * s.gradient / sqrt(s.slots[0] + s["epsilon"]);
      });
}

Optimizer rmsprop(double learning_rate, double decay, double epsilon) {
  return elementwise::optimizer_of(
      {non_negative("learning_rate", learning_rate), fraction("decay", decay),
       non_negative("epsilon", epsilon), preconditioner()},
      [](Slice& s) {
        s.slots[0] = s.slots[0] + (square(s.gradient) - s.slots[0]) * (1 - s["decay"]);
        s.weight = s.weight - s["learning_rate"] * s.gradient / (root(s.slots[0]) + s["epsilon"]);
      });
}

Symbols decayed_gradients(const Symbols& weights, const Symbols& gradients,
                          const Symbol& strength) {
  return map_leaves(gradients, weights, [&](const Symbol& g, const Symbol& w) {
    return g + cast(strength, w.dtype()) * w;
  });
}

Optimizer with_weight_decay(const Optimizer& inner, double strength) {
  check_non_negative("weight_decay", strength);
  if (strength == 0) return inner;
  return with_gradients(inner, [strength](const Symbols& weights, const Symbols& gradients) {
    const GraphBuilder graph = gradients.leaves().at(0).graph();
    return decayed_gradients(weights, gradients, graph.constant(Tensor::scalar(strength)));
  });
}

Optimizer with_gradient_clipping(const Optimizer& inner, double norm) {
  check_non_negative("the gradients' norm", norm);
  if (norm == 0) throw ValueError("the gradients' norm must be above 0, or nothing is learnt");
  return with_gradients(inner, [norm](const Symbols&, const Symbols& gradients) {
    return leafwise::clip_by_norm(gradients, scalar_like(gradients.leaves().at(0), norm));
  });
}

OptimizerDef sgd_def() {
  return {{"sgd",
           "`a = momentum * a + gradient`, and a step along `a`",
           {declared::number("learning_rate", 0.01), declared::number("momentum", 0)}},
          [](const declared::Values& values) {
            return sgd(values.number("learning_rate"), values.number("momentum"));
          }};
}

OptimizerDef adam_def() {
  return {{"adam", "Kingma and Ba (2015)", adam_parameters(AdamOptions())},
          [](const declared::Values& values) { return adam(adam_options<AdamOptions>(values)); }};
}

OptimizerDef adamw_def() {
  std::vector<declared::Parameter> parameters = adam_parameters(AdamOptions());
  parameters.push_back(declared::number("weight_decay", 0.004));
  return {{"adamw", "Adam, which also shrinks the weights by `weight_decay` times the rate",
           parameters},
          [](const declared::Values& values) {
            return adamw(adam_options<AdamOptions>(values), values.number("weight_decay"));
          }};
}

OptimizerDef yogi_def() {
  std::vector<declared::Parameter> parameters = adam_parameters(YogiOptions());
  parameters.push_back(
      declared::number("initial_preconditioner_value", YogiOptions().initial_preconditioner));
  return {{"yogi", "Zaheer et al. (2018), with Adam's bias correction", parameters},
          [](const declared::Values& values) {
            auto options = adam_options<YogiOptions>(values);
            options.initial_preconditioner = values.number("initial_preconditioner_value");
            return yogi(options);
          }};
}

OptimizerDef adagrad_def() {
  return {
      {"adagrad",
       "Divides the gradient by the root of the sum of its squares so far",
       {declared::number("learning_rate", 0.01),
        declared::number("initial_preconditioner_value", 0.1), declared::number("epsilon", 1e-7)}},
      [](const declared::Values& values) {
        return adagrad(values.number("learning_rate"),
                       values.number("initial_preconditioner_value"), values.number("epsilon"));
      }};
}

OptimizerDef rmsprop_def() {
  return {{"rmsprop",
           "Divides the gradient by the root of a moving mean of its squares",
           {declared::number("learning_rate", 0.001), declared::number("decay", 0.9),
            declared::number("epsilon", 1e-7)}},
          [](const declared::Values& values) {
            return rmsprop(values.number("learning_rate"), values.number("decay"),
                           values.number("epsilon"));
          }};
}

}  // namespace hansa::learning
