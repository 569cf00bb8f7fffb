// Runs computations.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "hansa/engine/engine_options.h"
#include "hansa/language/computation.h"
#include "hansa/types/value.h"

namespace hansa {

class Ranks;

struct RuntimeOptions {
  /// Zero means the cores that the process may use. Results do not depend on it.
  int threads = 0;
  /// Keys the random ops that have no seed of their own. If not set, the operating system does.
  std::optional<uint64_t> seed;
  /// Turn it off to run each op of a graph as written, with no folding, fusion or memory plan.
  bool optimize = true;
  EngineOptions engine;
  /// If set, as to `launched_ranks()`, a call that has work for clients is made by all ranks
  /// together. Each loads and runs its share of the cohort, and gives those clients to its sinks
  /// and its `on_progress`. Rank 0 is the server: all ranks get the result that it would get alone.
  std::shared_ptr<Ranks> ranks;
};

/// Takes one client's value. Several worker threads may call it at once.
using Sink = std::function<void(const std::string& id, const Value& member)>;

/// The bytes of the tensors that cross between the server and the clients, summed over the clients.
/// Sequences count for nothing.
struct Traffic {
  /// The server's values that clients use, once for each stage that uses them, and so the whole
  /// table of a select. A value that depends on neither the argument nor the clients is part of the
  /// program, and is not counted.
  int64_t down = 0;
  /// The inputs of aggregations.
  int64_t up = 0;
};

namespace internal {
class StageRunner;
}

struct CallOptions {
  /// The cohort's size. Needed only if the argument has no value per client to tell it.
  std::optional<int64_t> clients;
  /// Calls with the same seed and number draw the same random numbers. If not set, the runtime
  /// counts its calls from zero.
  std::optional<uint64_t> call_number;
  /// Told how many clients of a stage are done, by one worker thread at a time.
  std::function<void(size_t done, size_t total)> on_progress;
  /// For a `{T}@CLIENTS` field of the result, by name: what takes each client's value as soon as it
  /// is made. The result then has `<>` there, and memory does not grow with the cohort.
  std::map<std::string, Sink> sinks;
  /// If set, the call's traffic is added to it.
  Traffic* traffic = nullptr;
  /// Internal. If set, it runs the client stages, in place of this process.
  internal::StageRunner* elsewhere = nullptr;
};

/// Compiles a computation to stages when it first sees it, and streams clients through them.
/// Several threads may call `run` at once.
class Runtime {
 public:
  /// Throws if the device is absent, or if TensorFlow was asked for and cannot be loaded.
  explicit Runtime(const RuntimeOptions& options = {});
  ~Runtime();

  /// Throws a `TypeError` for an argument of the wrong type, and an `ExecutionError`, which names
  /// the client and the node, for a fault while running.
  Value run(const Computation& computation, const std::optional<Value>& argument = std::nullopt,
            const CallOptions& options = {});

  int threads() const;
  const std::shared_ptr<Ranks>& ranks() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hansa
