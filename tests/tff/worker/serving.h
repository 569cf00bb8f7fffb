// A fixture with a worker on loopback, and a client that has an executor for three clients.
#pragma once

#include <mutex>

#include "hansa/language/federated.h"
#include "hansa/tff/worker/server.h"
#include "tests/tff/worker/client.h"

namespace hansa::worker {

class ServingTest : public testing::Test {
 protected:
  using Ref = Client::Ref;
  static constexpr int kRequestBytes = 1 << 20;

  ServingTest() { client_.open(3); }

  ServerOptions options() {
    return {.request_bytes = kRequestBytes,
            .runtime = {.threads = 2, .engine = {.kind = EngineKind::kNative}},
            .on_refusal = [this](const std::string& line) {
              const std::lock_guard lock(mutex_);
              log_.push_back(line);
            }};
  }

  std::vector<std::string> log() {
    const std::lock_guard lock(mutex_);
    return log_;
  }

  Ref put_int(int32_t value) const { return client_.put(value, DType::kInt32); }

  /// Has the worker add up 1, 2 and `last`.
  static int32_t sum_on(const Client& client, int32_t last = 4) {
    const Type ints = at_clients(DType::kInt32);
    const Computation sum =
        federated_computation(ints, [](const Traced& x) { return federated_sum(x); });
    const Ref values = client.put(Value::clients({1, 2, last}), ints);
    return client.get(client.call(client.put(sum.expr()), values)).item<int32_t>();
  }

  std::mutex mutex_;
  std::vector<std::string> log_;
  std::optional<Server> server_{std::in_place, options()};
  Client client_{server_->address()};
};

}  // namespace hansa::worker
