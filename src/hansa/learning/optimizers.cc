#include "hansa/learning/optimizers.h"

#include <algorithm>

#include "hansa/learning/checks.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::check_fraction;
using internal::check_non_negative;

/// One field of an optimizer's state.
struct Part {
  enum Kind { kHparam, kStep, kPerWeight };

  std::string name;
  Kind kind;
  double first = 0;
};

/// What a rule sees of one tensor of the weights.
class Slice {
 public:
  Slice(const Symbols& state, Symbol w, Symbol g)
      : weight(std::move(w)), gradient(std::move(g)), state_(state) {}

  /// A scalar of the state, in the tensor's dtype.
  Symbol operator[](std::string_view name) const { return cast(state_[name], weight.dtype()); }

  Symbol weight;
  Symbol gradient;
  /// This tensor's share of each part that is kept per weight, in order.
  std::vector<Symbol> slots;

 private:
  const Symbols& state_;
};

/// `rule` replaces a slice's weight and slots. It sees the step already advanced.
Optimizer elementwise_optimizer(const std::vector<Part>& parts,
                                const std::function<void(Slice&)>& rule) {
  Optimizer optimizer;
  optimizer.initial_state = [parts](const GraphBuilder& graph, const Type& weights) {
    std::vector<NamedSymbols> fields;
    for (const Part& part : parts) {
      const auto first = [&](DType dtype) {
        return graph.constant(Tensor::full(dtype, {}, part.first));
      };
      if (part.kind != Part::kPerWeight) {
        fields.push_back(
            {part.name, first(part.kind == Part::kStep ? DType::kInt32 : DType::kFloat32)});
        continue;
      }
      std::vector<Symbol> slots;
      for (const Type& leaf : weights.leaves())
        slots.push_back(
            graph.apply("Fill", {shape_constant(graph, leaf.shape()), first(leaf.dtype())}));
      fields.push_back({part.name, Symbols::from_leaves(slots, weights)});
    }
    return Symbols::structure(std::move(fields));
  };
  optimizer.next = [parts, rule](const Symbols& old_state, const Symbols& weights,
                                 const Symbols& gradients) {
    Symbols state = old_state;
    std::vector<std::vector<Symbol>> slots;
    std::vector<std::string> slot_names;
    for (const Part& part : parts) {
      if (part.kind == Part::kStep)
        state = leafwise::with_field(state, part.name, state[part.name] + 1);
      if (part.kind != Part::kPerWeight) continue;
      if (state[part.name].leaves().size() != weights.leaves().size()) {
        throw TypeError("the optimizer's state was made for {}, not for the weights {}",
                        state[part.name].type(), weights.type());
      }
      slots.push_back(state[part.name].leaves());
      slot_names.push_back(part.name);
    }
    size_t index = 0;
    const Symbols updated = map_leaves(weights, gradients, [&](const Symbol& w, const Symbol& g) {
      Slice slice(state, w, g);
      for (const std::vector<Symbol>& slot : slots) slice.slots.push_back(slot[index]);
      rule(slice);
      for (size_t slot = 0; slot < slots.size(); ++slot) slots[slot][index] = slice.slots[slot];
      ++index;
      return slice.weight;
    });
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      const std::string& name = slot_names[slot];
      state = leafwise::with_field(state, name, state[name].with_leaves(slots[slot]));
    }
    return OptimizerStep{state, updated};
  };

  std::vector<std::string> names;
  for (const Part& part : parts) {
    if (part.kind == Part::kHparam) names.push_back(part.name);
  }
  optimizer.get_hparams = [names](const Symbols& state) {
    std::vector<NamedSymbols> fields;
    for (const std::string& name : names) fields.push_back({name, state[name]});
    return Symbols::structure(std::move(fields));
  };
  optimizer.set_hparams = [names](const Symbols& state, const Symbols& hparams) {
    Symbols changed = state;
    for (const NamedSymbols& field : hparams.fields()) {
      if (std::ranges::count(names, field.name) == 0)
        throw ValueError("'{}' is none of the hyperparameters {}", field.name, join(names));
      changed = leafwise::with_field(changed, field.name, cast(field.value, DType::kFloat32));
    }
    return changed;
  };
  return optimizer;
}

Part non_negative(const char* name, double value) {
  check_non_negative(name, value);
  return {name, Part::kHparam, value};
}

Part fraction(const char* name, double value) {
  check_fraction(name, value);
  return {name, Part::kHparam, value};
}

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

/// Adam's step, given the next preconditioner.
void adaptive_step(Slice& s, const Symbol& next_preconditioner) {
  const auto correction = [&](std::string_view beta) {
    return 1 - pow(cast(s[beta], DType::kFloat64), cast(s["step"], DType::kFloat64));
  };
  const Symbol rate = s["learning_rate"] *
                      cast(sqrt(correction("beta_2")) / correction("beta_1"), s.weight.dtype());
  s.slots = {s.slots[0] + (s.gradient - s.slots[0]) * (1 - s["beta_1"]), next_preconditioner};
  s.weight = s.weight - rate * s.slots[0] / (sqrt(s.slots[1]) + s["epsilon"]);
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
    return next(state, weights, change(weights, gradients));
  };
  return outer;
}

}  // namespace

Optimizer sgd(double learning_rate, double momentum) {
  std::vector<Part> parts = {non_negative("learning_rate", learning_rate)};
  if (momentum != 0) {
    parts.push_back(fraction("momentum", momentum));
    parts.push_back({"accumulator", Part::kPerWeight});
  }
  return elementwise_optimizer(parts, [](Slice& s) {
    if (!s.slots.empty()) s.gradient = s.slots[0] = s["momentum"] * s.slots[0] + s.gradient;
    s.weight = s.weight - s["learning_rate"] * s.gradient;
  });
}

Optimizer adam(const AdamOptions& options) {
  return elementwise_optimizer(adam_parts(options), adam_step);
}

Optimizer adamw(const AdamOptions& options, double weight_decay) {
  std::vector<Part> parts = adam_parts(options);
  parts.push_back(non_negative("weight_decay", weight_decay));
  return elementwise_optimizer(parts, [](Slice& s) {
    s.weight = s.weight - s["learning_rate"] * s["weight_decay"] * s.weight;
    adam_step(s);
  });
}

Optimizer yogi(const YogiOptions& options) {
  const AdamOptions shared{options.learning_rate, options.beta_1, options.beta_2, options.epsilon};
  return elementwise_optimizer(adam_parts(shared, options.initial_preconditioner), [](Slice& s) {
    const Symbol squares = square(s.gradient);
    adaptive_step(s, s.slots[1] + (1 - s["beta_2"]) * sign(squares - s.slots[1]) * squares);
  });
}

Optimizer adagrad(double learning_rate, double initial_preconditioner, double epsilon) {
  return elementwise_optimizer(
      {non_negative("learning_rate", learning_rate), non_negative("epsilon", epsilon),
       preconditioner(initial_preconditioner)},
      [](Slice& s) {
        s.slots[0] = s.slots[0] + square(s.gradient);
        s.weight = s.weight - s["learning_rate"] * s.gradient / sqrt(s.slots[0] + s["epsilon"]);
      });
}

Optimizer rmsprop(double learning_rate, double decay, double epsilon) {
  return elementwise_optimizer(
      {non_negative("learning_rate", learning_rate), fraction("decay", decay),
       non_negative("epsilon", epsilon), preconditioner()},
      [](Slice& s) {
        s.slots[0] = s.slots[0] + (square(s.gradient) - s.slots[0]) * (1 - s["decay"]);
        s.weight = s.weight - s["learning_rate"] * s.gradient / (sqrt(s.slots[0]) + s["epsilon"]);
      });
}

Optimizer with_weight_decay(const Optimizer& inner, double strength) {
  check_non_negative("weight_decay", strength);
  if (strength == 0) return inner;
  return with_gradients(inner, [strength](const Symbols& weights, const Symbols& gradients) {
    return map_leaves(gradients, weights,
                      [&](const Symbol& g, const Symbol& w) { return g + strength * w; });
  });
}

Optimizer with_gradient_clipping(const Optimizer& inner, double norm) {
  check_non_negative("the gradients' norm", norm);
  if (norm == 0) throw ValueError("the gradients' norm must be above 0, or nothing is learnt");
  return with_gradients(inner, [norm](const Symbols&, const Symbols& gradients) {
    return leafwise::clip_by_norm(gradients, scalar_like(gradients.leaves().at(0), norm));
  });
}

}  // namespace hansa::learning
