// Federated evaluation.
#pragma once

#include <optional>

#include "hansa/learning/processes.h"
#include "hansa/learning/roles.h"

namespace hansa::learning {

/// `({totals}@CLIENTS -> metrics@SERVER)`
Computation sum_then_finalize(const Model& model);

struct EvaluationOptions {
  /// By default, `sum_then_finalize`.
  std::optional<Computation> metrics_aggregator;
  /// Whether the result is `<metrics=M@SERVER,clients={M}@CLIENTS>` rather than `M@SERVER`.
  bool per_client = false;
  /// If it makes tensors local, there is a third argument: the `client_state` of training.
  RoleRule roles;
  /// What each client runs, `(<W,B*> -> totals)`. By default, `evaluation_pass`.
  std::optional<Computation> pass;
};

/// `(<weights=W@SERVER,data={B*}@CLIENTS> -> M@SERVER)`, where `M` is the model's metrics.
Computation build_evaluation(const Model& model, const EvaluationOptions& options = {});

/// Evaluation as a process, whose weights only `set_model_weights` changes. The client work's
/// measurements are `<eval=<current_round_metrics,total_rounds_metrics>>`.
///
/// `metrics_process` takes the clients' totals, and its result is that pair of metrics. By default
/// it sums and finalizes. `pass` is as in `EvaluationOptions`.
LearningProcess build_fed_eval(const Model& model,
                               const std::optional<DistributionProcess>& distributor = {},
                               const std::optional<AggregationProcess>& metrics_process = {},
                               const std::optional<Computation>& pass = {});

}  // namespace hansa::learning
