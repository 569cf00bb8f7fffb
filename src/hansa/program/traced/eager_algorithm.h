// Internal. An algorithm whose rounds a front end runs itself, on values, on the run's own thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/traced/tracing.h"
#include "hansa/run/algorithm.h"

namespace hansa::program {

/// The entry of `TracedProgram::traced_for` that tells that the program lacks its rounds.
inline constexpr const char* kEager = "the eager algorithm";

struct EagerProcess {
  struct Round {
    Value state, metrics;
    /// Each is empty, or has an entry for each client.
    std::vector<Value> client_states, reports;
    /// The options that it has asked for, as `with_common_keys` takes them.
    std::vector<std::string> keys;
  };

  /// With its arguments.
  std::string name;
  /// All of a process but its rounds.
  learning::LearningProcess frame;
  /// `batches` and `kept` have a member for each client.
  std::function<Round(int64_t round, const Value& state, const Value& batches,
                      const std::optional<Value>& kept)>
      next;
  /// As in `algorithm::Built`.
  std::optional<Computation> own_weights;
};

/// Throws a `ValueError` if the run asks for what only a traced round can do.
void check_may_be_eager(const Setup& setup);

/// `check_keys` is given the keys that the first round has applied, before that round takes effect.
std::unique_ptr<Algorithm> make_eager_algorithm(
    const Setup& setup, EagerProcess process,
    std::function<void(const std::vector<std::string>&)> check_keys);

}  // namespace hansa::program
