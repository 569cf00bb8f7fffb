// What the training algorithms' client work shares: screening updates, weighing clients,
// statistics, metrics and reports. `W` is the model's weights, `S` the process's state, `M` the
// message that clients get with the weights, and `C` what a client keeps between rounds.
#pragma once

#include <functional>
#include <optional>

#include "hansa/learning/training_options.h"

namespace hansa::learning {

struct Outcome {
  /// For the tensors that are sent.
  Symbols update;
  Symbols non_trainable;
  Symbols memory;
  /// Goes to `ClientRule::advance`.
  Symbols extra;
};

struct ClientRule {
  /// `( -> S@SERVER)`
  Computation initialize;
  /// From `S` to `M`. With a schedule, `M` has the field `learning_rate`.
  std::function<Symbols(const Symbols& state)> message;
  /// From the unplaced `<W,M,B*,C>` to a struct with at least `totals` and `examples`.
  std::function<Traced(const Traced& weights, const Traced& message, const Traced& batches,
                       const Traced& memory)>
      passes;
  std::function<Outcome(const Symbols& weights, const Symbols& memory, const Symbols& passes)>
      conclude;
  /// The next `S@SERVER`. A rejected client's extra and weight are zero.
  std::function<Traced(const Traced& state, const Traced& extra, const Traced& weight)> advance;
  std::optional<Hparams> hparams;
  /// `( -> C)`. If not set, `C` is `<>`.
  std::optional<Computation> initial_memory;
};

ClientWorkProcess build_client_work(const Model& model, const WeightRoles& roles,
                                    const TrainingOptions& options, const ClientRule& rule);

/// `( -> S@SERVER)` for the state that `first` builds.
Computation at_server_from(const std::function<Symbols(const GraphBuilder&)>& first);

/// Calls `function` on `arguments`, which are unplaced or all at one place, as a local computation.
Traced compute(const std::vector<Traced>& arguments,
               const std::function<Symbols(const Symbols& arguments)>& function);

/// The update and the statistics of a client that went from the weights `first` to `last`.
Outcome change_between(const WeightRoles& roles, const Symbols& first, const Symbols& last);

/// Throws a `ValueError` that names the algorithm if any tensor is local.
void refuse_local(const WeightRoles& roles, std::string_view algorithm);

/// The process that `options` make for these updates.
AggregationProcess create_aggregator(const TrainingOptions& options, const Type& update,
                                     const Type& weight = DType::kFloat32);

/// Throws a `ValueError` with the algorithm and the `reason` if `factory`, which made `process`, is
/// private.
void refuse_privacy(const aggregators::Factory& factory, const AggregationProcess& process,
                    std::string_view algorithm, std::string_view reason);

// A client's own tensors, kept as `<trained=bool,weights=...>`.

Computation initial_local_weights(const WeightRoles& roles);
Symbols keep_local_weights(const WeightRoles& roles, const Symbols& weights);
/// The server's weights, with the client's own in their place once it has any.
Symbols with_local_weights(const WeightRoles& roles, const Symbols& weights, const Symbols& memory);

/// The part of a state that sets the client optimizer's hyperparameters: they themselves or, with
/// a schedule, the number of rounds done.
class ClientRates {
 public:
  ClientRates(const TrainingOptions& options, Type trained)
      : optimizer_(options.client_optimizer),
        schedule_(options.client_learning_rate),
        trained_(std::move(trained)) {}

  Symbols initial(const GraphBuilder& graph) const;
  Symbols advance(const Symbols& state) const;
  /// This round's hyperparameters, or some of them.
  Symbols hparams(const Symbols& state) const;
  /// The optimizer's state `state`, with those.
  Symbols apply(const Symbols& state, const Symbols& hparams) const;
  /// The optimizer's first state, with those.
  Symbols start(const GraphBuilder& graph, const Symbols& hparams) const;

 private:
  Optimizer optimizer_;
  Schedule schedule_;
  Type trained_;
};

}  // namespace hansa::learning
