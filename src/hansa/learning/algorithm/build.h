// From an algorithm's definition to a process.
#pragma once

#include <optional>

#include "hansa/learning/algorithm/round.h"
#include "hansa/learning/training_options.h"

namespace hansa::algorithm {

/// What an algorithm may need to know of the clients.
struct Clients {
  /// The number of all, for `Cohort::population`.
  std::optional<int64_t> population;
  /// What a private aggregator divides by, for `Results::sum` and `Cohort::size`.
  std::optional<int64_t> expected_cohort;
  /// If so, a client's data is `<batches,float32>`, and what it gives the aggregator is multiplied
  /// by that number.
  bool scale_updates = false;
};

/// Which of its options an algorithm has asked for.
struct Uses {
  /// The names of those of the first three that are set.
  std::vector<std::string> options() const;

  bool client_optimizer = false;
  bool server_optimizer = false;
  bool weighting = false;
  bool population = false;
};

struct Built {
  /// Its state and metrics are those of `compose_learning_process`: `client_work` has what the
  /// server keeps, `aggregator` and `finalizer` the aggregator's and the server optimizer's.
  learning::LearningProcess process;
  /// `(<S@SERVER,{C}@CLIENTS> -> {W}@CLIENTS)`: the model that each client is measured with, from
  /// the process's state and the client's. It is not set if that is the server's.
  std::optional<Computation> own_weights;
  Uses uses;
  /// If not, the clients share no model.
  bool changes_weights = true;
};

/// Throws a `TypeError` or a `ValueError` that names the cause if the definition breaks a rule of
/// `round.h`, or if anything would bypass the noise of a private aggregator.
Built build(const learning::Model& model, const Definition& definition,
            const learning::TrainingOptions& options = {}, const Clients& clients = {});

/// The part of a round before its aggregator, for `compose_learning_process`. The definition must
/// move the weights by `Server::step` on one mean, and use them at the server in no other way.
learning::ClientWorkProcess build_client_work(const learning::Model& model,
                                              const Definition& definition,
                                              const learning::TrainingOptions& options,
                                              const Clients& clients = {});

}  // namespace hansa::algorithm
