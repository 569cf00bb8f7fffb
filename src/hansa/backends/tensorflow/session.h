// Internal. TensorFlow's tensors, graphs and sessions, in Hansa's terms.
#pragma once

#include <optional>

#include "hansa/backends/tensorflow/c_api.h"
#include "hansa/engine/devices.h"
#include "hansa/graph/graph.h"

namespace hansa::tensorflow {

using ForeignTensor = std::shared_ptr<TF_Tensor>;

/// These copy numbers, booleans and strings, and throw a `TypeError` for a handle.
ForeignTensor to_foreign(const Api& api, const Tensor& tensor);
Tensor from_foreign(const Api& api, const ForeignTensor& tensor);

/// What TensorFlow's registry says of an op.
enum class OpStatus { kUnknown, kStateless, kStateful };
OpStatus look_up_op(const Api& api, const std::string& op);

using ForeignGraph = std::shared_ptr<TF_Graph>;

/// Throws a `ValueError` if TensorFlow refuses the graph.
ForeignGraph to_foreign(const Api& api, const Graph& graph);

/// One run of a graph. It has an argument for each input.
struct Request {
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  std::vector<std::string> targets;
};

/// A graph with its own variables and other state. Threads may run it at once.
class Session {
 public:
  Session(const Api& api, ForeignGraph graph);

  const Api& api() const { return api_; }
  std::vector<Device> devices() const;

  /// Throws an `ExecutionError` with TensorFlow's message, which names the node.
  std::vector<ForeignTensor> run(const Request& request,
                                 std::span<const ForeignTensor> arguments) const;
  /// Likewise, but the end of an iterator gives nothing.
  std::optional<std::vector<ForeignTensor>> advance(const Request& request,
                                                    std::span<const ForeignTensor> arguments) const;

 private:
  std::vector<ForeignTensor> run(const Request& request, std::span<const ForeignTensor> arguments,
                                 TF_Status* status) const;

  const Api& api_;
  ForeignGraph graph_;
  std::shared_ptr<TF_Session> session_;
};

}  // namespace hansa::tensorflow
