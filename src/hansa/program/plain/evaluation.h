// Internal. Plain clients' own `evaluate`, which stands for a run's validation clients, and the
// central function, which stands for its test examples.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hansa/program/plain/clients.h"
#include "hansa/run/algorithm.h"

namespace hansa::program {

/// The id of the only client of the test data.
inline constexpr const char* kCentral = "central";

/// Adds the answer's names that `names` lacks.
void add_metric_names(const PlainAnswer& answer, std::vector<std::string>& names);
/// Has `clients` warn of each metric that `names` lacks.
void warn_of_other_metrics(const PlainAnswer& answer, const std::vector<std::string>& names,
                           std::string_view remedy, PlainClients& clients);

class PlainEvaluation {
 public:
  /// It refers to the first two. `names` are the metrics that it gives. It warns of others,
  /// unless the user has `listed` these.
  PlainEvaluation(const Setup& setup, PlainClients& clients, std::vector<std::string> names,
                  bool listed);

  /// Of what was handed out. A metric is the mean, by examples, over the clients that gave it.
  Evaluation evaluate(const data::ClientData& who, bool per_client, const CallOptions& call) const;

 private:
  /// `<examples,values=float64[n],given=bool[n]>`
  Value row_of(const PlainAnswer& answer) const;
  Metrics metrics_of(const Value& row) const;

  const Setup& setup_;
  PlainClients& clients_;
  const std::vector<std::string> names_;
  const bool listed_;
  /// It has the runtime spread the clients, and gives each one's row.
  const Computation gather_;
};

}  // namespace hansa::program
