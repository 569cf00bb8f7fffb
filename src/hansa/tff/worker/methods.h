// Internal. What each method of `ExecutorGroup` does.
#pragma once

#include <memory>
#include <string>

#include "hansa/tff/worker/evaluator.h"
#include "hansa/tff/worker/executors.h"
#include "hansa/tff/worker/protocol.pb.h"

namespace hansa::worker {

/// A method refuses a request by throwing, and then has changed no value. A call runs when it is
/// created, so its faults are those of `create_call`. Several threads may use it at once.
class Methods {
 public:
  explicit Methods(const RuntimeOptions& options) : evaluator_(options) {}

  using Peer = const std::string&;
  protocol::Created get_executor(protocol::GetExecutorRequest&& request, Peer peer);
  protocol::Created create_value(protocol::CreateValueRequest&& request, Peer peer);
  protocol::Created create_call(protocol::CreateCallRequest&& request, Peer peer);
  protocol::Created create_struct(protocol::CreateStructRequest&& request, Peer peer);
  protocol::Created create_selection(protocol::CreateSelectionRequest&& request, Peer peer);
  protocol::Computed compute(protocol::ComputeRequest&& request, Peer peer);
  /// These two succeed for what is already gone: clients call them from finalizers, in any order.
  protocol::Disposed dispose(protocol::DisposeRequest&& request, Peer peer);
  protocol::Disposed dispose_executor(protocol::DisposeExecutorRequest&& request, Peer peer);

 private:
  std::shared_ptr<Executor> executor_of(const protocol::Ref& ref, Peer peer);

  Evaluator evaluator_;
  Executors executors_;
};

}  // namespace hansa::worker
