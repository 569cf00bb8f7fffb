// Federated reconstruction (Singhal et al. 2021). The tensors whose role is local are neither sent
// nor kept: whenever a client takes part, it draws their first values and trains them on one part
// of its data, and then uses the other part to train or evaluate the global tensors.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/learning/training_options.h"

namespace hansa::learning {

struct DatasetSplit {
  /// Whether reconstruction gets the first batch, the third and so on, and the others come after
  /// it. If not, both parts have every batch.
  bool alternate = true;
  int64_t reconstruction_epochs = 1;
  /// If set, the part ends after so many batches.
  std::optional<int64_t> reconstruction_steps;
  int64_t epochs = 1;
  std::optional<int64_t> steps;
};

/// `(B* -> <B*,B*>)`: the part for reconstruction, and the part for what follows.
Computation split_batches(const Type& batch, const DatasetSplit& split = {});

struct Reconstruction {
  /// It starts afresh for each client and round.
  Optimizer optimizer = sgd(0.1);
  /// Of the type that `split_batches` gives, which is the default.
  std::optional<Computation> split;
  /// `(totals -> number)`. If set, weighting by examples counts a client as so many.
  std::optional<Computation> client_weight;
};

/// What the server knows of the model: its weights are `<trainable,non_trainable>`, each flat and
/// without the local tensors. It has no `forward` or `predict`.
Model global_part(const Model& model, const RoleRule& roles);

/// The process's weights are those of `global_part`, with `options.roles`.
LearningProcess build_fed_recon(const Model& model, const TrainingOptions& options,
                                const Reconstruction& reconstruction = {});

/// `(<G,B*> -> T)`: from the global weights to the totals on the second part of the batches. Pass
/// it, with `global_part`, to `build_evaluation`.
Computation reconstruct_and_evaluate(const Model& model, const RoleRule& roles,
                                     const Reconstruction& reconstruction = {});

/// As `build_fed_eval`, with `reconstruct_and_evaluate` at each client.
LearningProcess build_fed_recon_eval(const Model& model, const RoleRule& roles,
                                     const Reconstruction& reconstruction = {},
                                     const std::optional<DistributionProcess>& distributor = {},
                                     const std::optional<AggregationProcess>& metrics_process = {});

}  // namespace hansa::learning
