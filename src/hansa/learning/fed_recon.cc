#include "hansa/learning/fed_recon.h"

#include "hansa/learning/client_work.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/local_passes.h"
#include "hansa/learning/sequences.h"

namespace hansa::learning {
namespace {

/// Tells a model's global tensors from its local ones.
class Parts {
 public:
  Parts(const Model& model, const RoleRule& rule)
      : model_(model), global_(model.weights), local_trainable_(model.weights["trainable"]) {
    if (model.weight_names.size() != model.weights.leaf_count()) {
      throw ValueError("the model has {} tensors, but {} names", model.weights.leaf_count(),
                       model.weight_names.size());
    }
    std::vector<bool> global;
    std::vector<bool> local_trainable;
    std::vector<Field> groups;
    for (const bool trainable : {true, false}) {
      const char* group = trainable ? "trainable" : "non_trainable";
      const Type& whole = model.weights[group];
      const std::vector<Type> leaves = whole.leaves();
      const bool is_flat =
          whole.is_struct() && std::ranges::all_of(whole.fields(), &Type::is_tensor, &Field::type);
      std::vector<Field> fields;
      for (size_t index = 0; index < leaves.size(); ++index) {
        const std::string& name = model.weight_names[global.size()];
        const bool is_local = rule && rule(name, trainable) == Role::kLocal;
        global.push_back(!is_local);
        if (trainable) local_trainable.push_back(is_local);
        if (is_local) continue;
        fields.push_back({is_flat ? whole.fields()[index].name : "", leaves[index]});
        names_.push_back(name);
      }
      groups.push_back(
          {group, Type::structure(std::move(fields), is_flat ? whole.tag() : StructTag{})});
    }
    type_ = Type::structure(std::move(groups), model.weights.tag());
    global_ = Subset(model.weights, std::move(global));
    local_trainable_ = Subset(model.weights["trainable"], std::move(local_trainable));
  }

  Symbols global_of(const Symbols& weights) const {
    return Symbols::from_leaves(global_.of(weights).leaves(), type_);
  }

  /// The same `statistics`, which are global, among the global weights that are not trainable.
  Subset global_statistics(const Subset& statistics) const {
    const size_t first = model_.weights["trainable"].leaf_count();
    std::vector<bool> chosen;
    for (size_t index = first; index < model_.weights.leaf_count(); ++index) {
      if (global_.has(index)) chosen.push_back(statistics.has(index - first));
    }
    return {type_["non_trainable"], std::move(chosen)};
  }

  Model global_model() const {
    auto constraints = model_.constraints;
    std::erase_if(constraints,
                  [&](const auto& entry) { return std::ranges::count(names_, entry.first) == 0; });
    return {.weights = type_,
            .weight_names = names_,
            .batch = model_.batch,
            .initial_weights =
                [parts = *this](const GraphBuilder& graph) {
                  return parts.global_of(parts.model_.initial_weights(graph));
                },
            .initial_totals = model_.initial_totals,
            .finalize = model_.finalize,
            .constraints = constraints,
            .unreached = model_.unreached};
  }

  /// `(<G,B*> -> <weights=W,batches=B*>)`: all the weights, and the batches that are left for them.
  Computation reconstruct(const Reconstruction& settings) const {
    const Type batches = Type::sequence(model_.batch);
    const Computation split = settings.split ? *settings.split : split_batches(model_.batch);
    const Type& pair = split.type().result();
    if (!pair.is_struct() || pair.size() != 2 || !batches.is_assignable_from(pair[0]) ||
        !batches.is_assignable_from(pair[1])) {
      throw TypeError("the split must take {} and give two such sequences, but is {}", batches,
                      split.type());
    }
    const Computation begin(Expr::compiled(
        trace_graph_program(type_, [&](const GraphBuilder& graph, const Symbols& global) {
          return Symbols::tuple({global_.replace(model_.initial_weights(graph), global),
                                 local_trainable_.empty() ? Symbols()
                                                          : settings.optimizer.initial_state(
                                                                graph, local_trainable_.type())});
        })));
    const auto body = [&](const Traced& global, const Traced& data) {
      const Traced parts = split(data);
      const Traced first = begin(global);
      if (local_trainable_.empty()) return Traced{{"weights", first[0]}, {"batches", parts[1]}};
      const Computation pass = training_pass(model_, settings.optimizer, local_trainable_);
      return Traced{{"weights", pass(first[0], first[1], parts[0])["weights"]},
                    {"batches", parts[1]}};
    };
    return federated_computation(Type::tuple({type_, batches}), body, "reconstruct");
  }

 private:
  Model model_;
  Type type_;
  std::vector<std::string> names_;
  Subset global_;
  Subset local_trainable_;
};

Symbols part_of(const Symbols& batches, int64_t epochs, std::optional<int64_t> steps) {
  if (epochs < 0 || steps.value_or(0) < 0)
    throw ValueError("a split cannot have {} epochs or steps", std::min(epochs, steps.value_or(0)));
  const Symbols all = repeated(batches, epochs);
  return steps ? first_of(all, *steps) : all;
}

}  // namespace

Computation split_batches(const Type& batch, const DatasetSplit& split) {
  return local_computation(Type::sequence(batch), [&](const Symbols& batches) {
    const auto half = [&](int64_t parity) {
      return split.alternate ? every_other(batches, parity) : batches;
    };
    return Symbols::tuple(
        {part_of(half(0), split.reconstruction_epochs, split.reconstruction_steps),
         part_of(half(1), split.epochs, split.steps)});
  });
}

Model global_part(const Model& model, const RoleRule& roles) {
  return Parts(model, roles).global_model();
}

LearningProcess build_fed_recon(const Model& model, const TrainingOptions& options,
                                const Reconstruction& reconstruction) {
  const WeightRoles whole = assign_roles(model, options.roles);
  const Subset& trained = whole.sent;
  const Parts parts(model, options.roles);
  const Model global = parts.global_model();
  WeightRoles roles = assign_roles(global, options.roles);
  roles.statistics = parts.global_statistics(whole.statistics);
  const ClientRates rates(options, trained.type());
  const Computation reconstruct = parts.reconstruct(reconstruction);
  const Computation train = training_pass(model, options.client_optimizer, trained);

  ClientRule rule{at_server_from([&](const GraphBuilder& graph) {
    return options.client_learning_rate ? rates.initial(graph) : Symbols();
  })};
  rule.message = [&](const Symbols& state) { return rates.hparams(state); };
  rule.passes = [&](const Traced& weights, const Traced& message, const Traced& batches,
                    const Traced&) {
    const Traced ready = reconstruct(weights, batches);
    const Traced state = compute({weights, message}, [&](const Symbols& in) {
      return rates.start(in[0].leaves()[0].graph(), in[1]);
    });
    Traced last = train(ready["weights"], state, ready["batches"]);
    if (!reconstruction.client_weight) return last;
    const Traced weight = (*reconstruction.client_weight)(last["totals"]);
    if (!weight.type().is_tensor() || !weight.type().shape().is_scalar())
      throw TypeError("a client's weight must be one number, got {}", weight.type());
    return Traced{{"weights", last["weights"]}, {"totals", last["totals"]}, {"examples", weight}};
  };
  rule.conclude = [&](const Symbols& weights, const Symbols&, const Symbols& last) {
    return change_between(roles, weights, parts.global_of(last["weights"]));
  };
  rule.advance = [&](const Traced& state, const Traced&, const Traced&) {
    return compute({state}, [&](const Symbols& in) { return rates.advance(in[0]); });
  };
  return compose_training(global, build_client_work(global, roles, options, rule), options);
}

Computation reconstruct_and_evaluate(const Model& model, const RoleRule& roles,
                                     const Reconstruction& reconstruction) {
  const Computation reconstruct = Parts(model, roles).reconstruct(reconstruction);
  const auto body = [&](const Traced& global, const Traced& batches) {
    const Traced ready = reconstruct(global, batches);
    return evaluation_pass(model)(ready["weights"], ready["batches"]);
  };
  return federated_computation(*reconstruct.type().parameter(), body, "evaluate");
}

LearningProcess build_fed_recon_eval(const Model& model, const RoleRule& roles,
                                     const Reconstruction& reconstruction,
                                     const std::optional<DistributionProcess>& distributor,
                                     const std::optional<AggregationProcess>& metrics_process) {
  return build_fed_eval(global_part(model, roles), distributor, metrics_process,
                        reconstruct_and_evaluate(model, roles, reconstruction));
}

}  // namespace hansa::learning
