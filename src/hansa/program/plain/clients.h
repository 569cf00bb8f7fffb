// Internal. Clients that bring their own loop, as a front end runs them. docs/from-flower.md
// describes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa::program {

struct PlainAnswer {
  /// From `fit`: each parameter as it was given, less what came back. That is float64 for float64
  /// and for what is no float, and else float32.
  std::vector<Tensor> changes;
  int64_t examples = 0;
  /// Those of an evaluation begin with `loss`.
  std::vector<std::pair<std::string, double>> metrics;
};

/// With ranks, they call what is marked "together" at once, and all get rank 0's result.
class PlainClients {
 public:
  struct Beginning {
    std::vector<Tensor> parameters;
    /// Whether they are the user's, and not a client's.
    bool were_given = false;
  };
  struct Call {
    size_t client = 0;
    uint64_t seed = 0;
    /// If not, any number of threads may call at once.
    bool is_together = false;
  };

  virtual ~PlainClients() = default;

  /// Together. Starts a run. `config` is a JSON object.
  virtual Beginning begin(uint64_t seed, const std::string& config) = 0;
  /// Sets what the next three are about.
  virtual void hand_out(int64_t round, const std::vector<Tensor>& parameters) = 0;
  virtual PlainAnswer fit(const Call& call) = 0;
  /// Nothing if the client has no such method.
  virtual std::optional<PlainAnswer> evaluate(const Call& call) = 0;
  /// Together. Nothing if there is no such function.
  virtual std::optional<PlainAnswer> evaluate_centrally(int64_t round) = 0;
  /// Tells the user, once for each text. Any thread may call it.
  virtual void warn(const std::string& text) = 0;
};

}  // namespace hansa::program
