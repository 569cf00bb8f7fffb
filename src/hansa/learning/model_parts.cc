#include "hansa/learning/model_parts.h"

#include <algorithm>

#include "hansa/learning/constants.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/splice.h"
#include "hansa/local/transparent_splice.h"

namespace hansa::learning {
namespace {

Symbols splice(const Computation& function, const std::optional<Symbols>& argument,
               const GraphBuilder& graph) {
  return deserialize_and_call_tf_computation(function.expr(), argument, graph).result;
}

/// With no tensor in the argument there is no graph to build in, and the result is empty.
Symbols splice(const Computation& function, const Symbols& argument) {
  const std::vector<Symbol> leaves = argument.leaves();
  return leaves.empty() ? Symbols() : splice(function, argument, leaves[0].graph());
}

Computation step_of(const Model& model, bool training) {
  const auto step = [&](const Symbols& weights, const Symbols& totals, const Symbols& batch) {
    const BatchOutput output = model.forward(weights, totals, batch, training);
    Symbols made = {{"loss", output.loss},
                    {"examples", output.examples},
                    {"totals", output.totals},
                    {"non_trainable", output.non_trainable}};
    if (output.outputs) made = leafwise::with_field(made, "outputs", *output.outputs);
    if (output.taps.size() > 0) made = leafwise::with_field(made, "taps", output.taps);
    if (!training) return made;
    if (output.trainable) made = leafwise::with_field(made, "trainable", *output.trainable);
    return leafwise::with_field(
        made, "gradients",
        output.gradients ? *output.gradients : gradients(output.loss, weights["trainable"]));
  };
  return local_computation(Type::tuple({model.weights, totals_type(model), model.batch}), step);
}

Type constrained_type(const Model& model, const std::string& name) {
  return model.weights["trainable"].leaves()[constrained_index(model, name)];
}

std::optional<Symbols> field_of(const Symbols& fields, const char* name) {
  if (std::ranges::count(fields.fields(), name, &NamedSymbols::name) == 0) return std::nullopt;
  return fields[name];
}

void check_layouts(const Model& model) {
  if (model.layouts.empty()) return;
  const std::vector<Type> weights = model.weights["trainable"].leaves();
  if (weights.size() != model.layouts.size()) {
    throw ValueError("there are {} layouts for {} trainable weights", model.layouts.size(),
                     weights.size());
  }
  for (size_t index = 0; index < weights.size(); ++index)
    check_layout(model.layouts[index], weights[index].shape());
}

}  // namespace

Model assemble_model(const ModelParts& parts) {
  Model model{parts.initial_weights.type().result(), parts.weight_names, parts.batch};
  const auto draw = [keeps = parts.keeps_draws](const Computation& function,
                                                const std::optional<Symbols>& argument,
                                                const GraphBuilder& graph) {
    return keeps ? hansa::internal::splice_transparently(function.expr(), argument, graph)
                 : splice(function, argument, graph);
  };
  model.initial_weights = [draw, first = parts.initial_weights](const GraphBuilder& graph) {
    return draw(first, std::nullopt, graph);
  };
  model.initial_totals = [first = parts.initial_totals](const GraphBuilder& graph) {
    return splice(first, std::nullopt, graph);
  };
  model.forward = [draw, step = parts.step](const Symbols& weights, const Symbols& totals,
                                            const Symbols& batch, bool training) {
    const Symbols made = draw(step(training), Symbols::tuple({weights, totals, batch}),
                              batch.leaves().at(0).graph());
    BatchOutput output{made["loss"], made["examples"], made["totals"], made["non_trainable"]};
    if (training) output.gradients = made["gradients"];
    output.trainable = field_of(made, "trainable");
    output.outputs = field_of(made, "outputs");
    output.taps = field_of(made, "taps").value_or(Symbols());
    return output;
  };
  model.finalize = [finalize = parts.finalize](const Symbols& totals) {
    return splice(finalize, totals);
  };
  if (parts.predict) {
    model.predict = [predict = parts.predict](const Symbols& weights, const Symbols& features) {
      return splice(predict(), Symbols::tuple({weights, features}));
    };
  }
  for (const auto& [name, constraint] : parts.constraints) {
    const Type weight = constrained_type(model, name);
    if (!constraint.type().parameter().value_or(Type()).is_assignable_from(weight) ||
        !weight.is_assignable_from(constraint.type().result())) {
      throw TypeError("the constraint of {:?} must take and give {}, but is {}", name, weight,
                      constraint.type());
    }
    model.constraints[name] = [function = constraint](const Symbol& value) {
      return splice(function, Symbols(value)).symbol();
    };
  }
  model.unreached = parts.unreached;
  model.ignored_label = parts.ignored_label;
  model.layouts = parts.layouts;
  model.constants = parts.constants;
  model.tokens = parts.tokens;
  check_layouts(model);
  return model;
}

ModelParts take_apart(const Model& model) {
  ModelParts parts{model.batch,
                   model.weight_names,
                   local_computation(model.initial_weights),
                   local_computation(model.initial_totals),
                   [&model](bool training) { return step_of(model, training); },
                   local_computation(totals_type(model), model.finalize)};
  if (model.predict) {
    parts.predict = [&model] {
      const Type& features = model.batch[features_and_labels(model.batch).first];
      return local_computation(Type::tuple({model.weights, features}), model.predict);
    };
  }
  for (const auto& entry : model.constraints) {
    const auto apply = [&](const Symbols& weight) -> Symbols { return entry.second(weight); };
    parts.constraints.emplace(entry.first,
                              local_computation(constrained_type(model, entry.first), apply));
  }
  parts.unreached = model.unreached;
  parts.ignored_label = model.ignored_label;
  parts.layouts = model.layouts;
  parts.constants = model.constants;
  parts.tokens = model.tokens;
  return parts;
}

std::pair<size_t, size_t> features_and_labels(const Type& batch) {
  if (!batch.is_struct() || batch.size() < 2 || batch.size() > 3)
    throw TypeError("a batch must be the features, the labels and perhaps weights, not {}", batch);
  const auto place = [&](const char* name) -> size_t {
    return std::ranges::find(batch.fields(), name, &Field::name) - batch.fields().begin();
  };
  if (place("x") < batch.size() && place("y") < batch.size()) return {place("x"), place("y")};
  return {0, 1};
}

}  // namespace hansa::learning
