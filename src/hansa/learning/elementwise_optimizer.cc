#include "hansa/learning/elementwise_optimizer.h"

#include <algorithm>

#include "hansa/learning/checks.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning::elementwise {

Symbol Slice::operator[](std::string_view name) const { return cast(state_[name], weight.dtype()); }

Optimizer optimizer_of(const std::vector<Part>& parts, const std::function<void(Slice&)>& rule) {
  Optimizer optimizer{.is_elementwise = true};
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

}  // namespace hansa::learning::elementwise
