// Internal. Measures each client with a model of its own.
#pragma once

#include <optional>

#include "hansa/run/algorithm.h"

namespace hansa::program {

class OwnModels {
 public:
  /// `own_weights` is as in `algorithm::Built`.
  OwnModels(const Setup& setup, const Computation& own_weights);

  /// A client's model meets that client's examples. If `clients` have none of a training client,
  /// and there is no shared model either, each model meets all of them. It gives nothing where the
  /// server's model is the one to measure.
  std::optional<Evaluation> evaluate(const Value& state, ClientStateStore& store,
                                     const data::ClientDataPtr& clients, bool per_client,
                                     const CallOptions& call) const;

 private:
  std::optional<Value> batches_for(ClientStateStore& store,
                                   const data::ClientDataPtr& clients) const;

  const Setup& setup_;
  /// Without and with each client's metrics.
  const Computation evaluations_[2];
};

}  // namespace hansa::program
