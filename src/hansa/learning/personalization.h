// How much each client gains by adapting the server's model to its own data. `W` is the model's
// weights, and `D*` some of a client's data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hansa/language/computation.h"
#include "hansa/learning/optimizers.h"
#include "hansa/learning/roles.h"

namespace hansa::learning {

/// Each is `(<W,train=D*,test=D*> -> metrics)`.
using Strategies = std::vector<std::pair<std::string, Computation>>;

/// `(<server_model_weights=W@SERVER,federated_client_input={<train_data=D*,test_data=D*>}@CLIENTS>
///   -> <baseline_metrics,STRATEGY...>@SERVER)`, where `baseline` is `(<W,test=D*> -> metrics)`.
///
/// Each metric gains a first axis, over a uniform sample of at most `max_clients` clients that is
/// the same for all of them.
Computation build_personalization_eval(const Computation& baseline, const Strategies& strategies,
                                       int64_t max_clients = 100);

struct FineTuning {
  Optimizer optimizer = sgd();
  int64_t epochs = 1;
  /// If set, `D` is one example, and so many make a batch. If not, `D` is the model's batch.
  std::optional<int64_t> batch_size;
  /// Frozen tensors are not tuned.
  RoleRule roles;
};

/// A baseline: the model's metrics on the test data. `batch_size` is as in `FineTuning`.
Computation evaluate_untuned(const Model& model, std::optional<int64_t> batch_size = {});

/// A strategy: the model's metrics after training, and the int32 `diverged`. That is 1 if the tuned
/// weights were not finite, so that the server's were evaluated in their place.
Computation fine_tune(const Model& model, const FineTuning& options = {});

/// Likewise, but it gives `<totals,diverged>`, which can be summed over clients.
Computation fine_tuning_pass(const Model& model, const FineTuning& options = {});

}  // namespace hansa::learning
