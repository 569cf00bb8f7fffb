// A learning process, and the four parts that it can be composed of. Each constructor checks its
// types, and throws a `TemplateError`. `W` is a model's weights.
#pragma once

#include <optional>

#include "hansa/templates/processes.h"

namespace hansa::learning {

/// `get` is `(S -> H)` and `set` is `(<state=S,hparams=H> -> S)`, on the unplaced state.
struct Hparams {
  Computation get;
  Computation set;
};
/// `H` is `<>`.
Hparams no_hparams(const Type& state);

/// `next` is `(<S@SERVER,W@SERVER> -> <state,result=W@CLIENTS,measurements>)`.
struct DistributionProcess : MeasuredProcess {
  DistributionProcess(Computation initialize_fn, Computation next_fn);
};

/// `next` is `(<S@SERVER,{W}@CLIENTS,{D}@CLIENTS> ->
///   <state,result={<update=U,update_weight>}@CLIENTS,measurements>)`.
///
/// For a model with averaged statistics, a client's result has their change as a third field,
/// `statistics`. It may also give `clients`, a report from each, which a learning process passes
/// on.
struct ClientWorkProcess : MeasuredProcess {
  ClientWorkProcess(Computation initialize_fn, Computation next_fn,
                    std::optional<Hparams> hparams_fns = {});

  bool has_statistics() const;

  Hparams hparams;
  /// `( -> C)`. If set, `next` takes a fourth argument `{C}@CLIENTS` and gives `client_state`.
  std::optional<Computation> initial_client_state;
};

/// `next` is `(<S@SERVER,W@SERVER,U@SERVER> -> <state,result=W@SERVER,measurements>)`.
struct FinalizerProcess : MeasuredProcess {
  FinalizerProcess(Computation initialize_fn, Computation next_fn,
                   std::optional<Hparams> hparams_fns = {});

  Hparams hparams;
};

/// `next` is `(<state=S@SERVER,client_data={D}@CLIENTS> -> <state=S@SERVER,metrics=M@SERVER>)`,
/// and may also give `clients`, a report from each. If privacy noise reaches the state, anything
/// else that reaches it from the clients is a `ValueError`.
struct LearningProcess : IterativeProcess {
  LearningProcess(Computation initialize_fn, Computation next_fn, Computation get_weights_fn,
                  Computation set_weights_fn, std::optional<Hparams> hparams_fns = {});

  /// `(S -> W)`
  Computation get_model_weights;
  /// `(<state=S,model_weights=W> -> S)`
  Computation set_model_weights;
  Hparams hparams;
  /// `( -> C)`: the state of a client that has not taken part yet. If set, `next` also takes and
  /// gives `client_state={C}@CLIENTS`; a `ClientStateStore` keeps those between rounds.
  std::optional<Computation> initial_client_state;
};

/// `initial_weights` is `( -> W)`. The state is
/// `<global_model_weights,distributor,client_work,aggregator,finalizer>`, the metrics are the last
/// four's measurements, and the hyperparameters are `<client_work,finalizer>`. An unweighted
/// aggregator ignores `update_weight`. The clients' `statistics` reach the weights after the
/// finalizer, and are a `ValueError` if the aggregator adds privacy noise.
LearningProcess compose_learning_process(const Computation& initial_weights,
                                         const DistributionProcess& distributor,
                                         const ClientWorkProcess& client_work,
                                         const AggregationProcess& aggregator,
                                         const FinalizerProcess& finalizer);

/// Sends the weights as they are.
DistributionProcess build_broadcast_process(const Type& weights);

}  // namespace hansa::learning
