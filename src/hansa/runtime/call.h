// Internal. One call of a staged program, from its argument to its result.
#pragma once

#include <functional>
#include <memory>

#include "hansa/runtime/client_stage.h"

namespace hansa::internal {

class Call {
 public:
  /// It takes the server's leaves out of `arguments`, and refers to the rest and to `options`.
  Call(std::shared_ptr<const LoadedProgram> program, Arguments& arguments, uint64_t random_key,
       const CallOptions& options);

  CallState& state() { return state_; }
  const StageSinks& sinks_of(size_t stage) const { return sinks_.of_stage(stage); }

  /// Goes through the stages. The server's routines run in `server`, or not at all if it is null.
  void run_stages(ThreadPool* server, const std::function<void(size_t stage)>& run_clients);

  /// Whether some sink's field is complete only after the last client stage.
  bool has_last_sinks() const;
  void feed_last_sinks(const std::function<bool(size_t position)>& is_here);

  Value result() const;

 private:
  std::shared_ptr<const LoadedProgram> program_;
  const CallOptions& options_;
  SinkPlan sinks_;
  CallState state_;
};

}  // namespace hansa::internal
