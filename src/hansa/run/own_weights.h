// Internal. Which model is each client's own, for a run and for whoever reads its checkpoints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/run/algorithm.h"

namespace hansa::program {

/// The field of `Rounds::state` that has `OwnWeights::stored`.
inline constexpr const char* kOwnWeights = "own_weights";

struct OwnWeights {
  /// The computation, as tensors. It is not set if the clients have no models of their own.
  std::optional<Value> stored;
  /// Whether those metrics tell of models that private clients trained without noise.
  bool show_in_test = false;
  bool show_in_validation = false;
};

/// Completes the traits of `setup`, and warns of figures that may not be the ones that were meant.
OwnWeights settle_own_weights(Setup& setup, Algorithm& algorithm);

/// Whether a state that `Rounds::state` gave has the field `kOwnWeights`.
bool has_own_weights(const Value& state);

/// The whole model of the client with the state `client`, under the names of `weights`. Those and
/// `state` are as `Rounds` gave them.
Value own_weights_in(const Value& state, const Value& weights, const Value& client,
                     Runtime& runtime);

}  // namespace hansa::program
