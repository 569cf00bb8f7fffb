// Internal. Between TFF's `Value` messages and terms, and the runtime that evaluates those.
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "hansa/engine/engine_chooser.h"
#include "hansa/formats/wire/federated.pb.h"
#include "hansa/tff/worker/term.h"

namespace hansa::worker {

/// Several threads may use it at once. `clients` is the size of the executor's cohort.
class Evaluator {
 public:
  explicit Evaluator(const RuntimeOptions& options);

  Term read(wire::Value& message, std::optional<int64_t> clients);
  Term evaluate(const Term& term, std::optional<int64_t> clients);
  void write(const Term& term, std::optional<int64_t> clients, wire::Value& out);

 private:
  Expr read_computation(const wire::Computation& message);
  DatasetPtr run_sequence(const Graph& graph, const Type& element);

  Runtime runtime_;

  std::mutex computations_mutex_;
  /// By the hash of their bytes, the most recently used first. TFF sends a computation again for
  /// each call, and the runtime knows only the same `Expr` again.
  std::list<std::pair<std::string, Expr>> computations_;

  std::mutex engines_mutex_;
  /// For the tf.data graphs that the native engine cannot run.
  EngineChooser engines_;
};

}  // namespace hansa::worker
