#include "hansa/learning/fed_recon.h"

#include "hansa/language/federated.h"
#include "hansa/learning/algorithm/build.h"
#include "hansa/learning/composed_state.h"
#include "hansa/learning/compute.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/local_passes.h"
#include "hansa/learning/sequences.h"
#include "hansa/learning/statistics.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/splice.h"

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

  /// Of a tuple with an element for each weight that is not trainable, those of the global ones.
  Symbols global_statistics(const Symbols& all) const {
    const size_t first = model_.weights["trainable"].leaf_count();
    std::vector<Symbols> chosen;
    for (size_t index = 0; index < all.size(); ++index) {
      if (global_.has(first + index)) chosen.push_back(all[index]);
    }
    return Symbols::tuple(chosen);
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

/// FedAvg, on weights that have been reconstructed. As in TFF, its state has no hyperparameters.
algorithm::Definition descent_of(const TrainingOptions& options, const Reconstruction& settings) {
  using algorithm::Client, algorithm::Cohort, algorithm::Network, algorithm::Server;
  const bool has_own_weight =
      settings.client_weight && options.weighting != ClientWeighting::kUniform;
  const auto round = [=](const Network&, const Server& server, const Cohort& cohort) {
    const auto [updates, weights] = cohort.map([&](const Client& client) {
      const algorithm::Weights update = server.weights - client.train(server.weights);
      if (!has_own_weight) return std::tuple(update, Symbols());
      const Symbols weight = deserialize_and_call_tf_computation(settings.client_weight->expr(),
                                                                 client.totals(), server.graph())
                                 .result;
      if (weight.is_struct() || !weight.symbol().shape().is_scalar())
        throw TypeError("a client's weight must be one number, got {}", weight.type());
      return std::tuple(update, weight);
    });
    server.step(has_own_weight ? updates.mean(weights) : updates.mean(cohort.weights()));
  };
  return {.name = "fed_recon", .round = round, .keeps_hparams = false};
}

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
  const Parts parts(model, options.roles);
  const Model global = parts.global_model();
  const Type update = assign_roles(global, options.roles).sent.type();
  // After reconstruction the local tensors stay as they are. The aggregator comes further on.
  TrainingOptions inner = options;
  inner.aggregator = aggregators::mean();
  inner.roles = [roles = options.roles](const std::string& name, bool trainable) {
    const Role role = roles ? roles(name, trainable) : Role::kAveraged;
    return role == Role::kLocal ? Role::kFrozen : role;
  };
  ClientWorkProcess work = build_client_work(model, descent_of(options, reconstruction), inner);
  const Computation reconstruct = parts.reconstruct(reconstruction);

  std::vector<Field> parameter = work.next.type().parameter()->fields();
  parameter[1].type = at_clients(global.weights);
  const auto next = [&](const Traced& state, const Traced& weights, const Traced& batches) {
    const Traced ready = federated_map(reconstruct, Traced::tuple({weights, batches}));
    const Traced output = work.next(state, ready["weights"], ready["batches"]);
    const Traced result =
        compute({output["result"], weights, ready["weights"]}, [&](const Symbols& in) {
          Symbols own = leafwise::with_field(
              in[0], "update", Symbols::from_leaves(in[0]["update"].leaves(), update));
          if (!work.has_statistics()) return own;
          // Reconstruction has moved them too.
          const Symbols later = parts.global_statistics(own["statistics"]);
          std::vector<bool> averaged;
          for (const NamedSymbols& change : later.fields())
            averaged.push_back(!change.value.is_struct());
          const Symbols earlier = internal::statistics_change(
              {global.weights["non_trainable"], averaged}, in[1]["non_trainable"],
              parts.global_of(in[2])["non_trainable"]);
          return leafwise::with_field(
              own, "statistics",
              leafwise::add(later, leafwise::zero_unless(own["update_weight"] > 0, earlier)));
        });
    return internal::with_fields(output, {{"result", result}});
  };
  work.next = federated_computation(Type::structure(parameter), next, "work");
  return compose_training(global, work, options);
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
