// Internal. Serves TensorFlow Federated's `ExecutorGroup`, so that TFF can use Hansa's runtime.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "hansa/base/limits.h"
#include "hansa/rpc/address.h"
#include "hansa/rpc/identity.h"
#include "hansa/runtime/runtime.h"

namespace hansa::worker {

struct ServerOptions {
  rpc::Address address{"127.0.0.1"};
  /// Needed unless the address is loopback.
  std::optional<rpc::Identity> identity;
  int request_bytes = limits::kMessageBytes;
  RuntimeOptions runtime;
  /// Given one line, with no control character, for each refused request. Any thread may call it.
  std::function<void(const std::string& line)> on_refusal;
};

/// It serves for as long as it lives. Its end stops the computations that are running.
class Server {
 public:
  /// Throws as `rpc::listen` and `Runtime` do.
  explicit Server(const ServerOptions& options);
  ~Server();

  /// With the port that it got.
  const rpc::Address& address() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hansa::worker
