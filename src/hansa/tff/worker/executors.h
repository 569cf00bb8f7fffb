// Internal. What TFF calls an executor: the values of one client program for one size of cohort.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "hansa/base/error.h"
#include "hansa/tff/worker/term.h"

namespace hansa::worker {

/// TFF's Python keeps ten, and forgets the others without disposing of them.
inline constexpr size_t kExecutorsPerConnection = 64;

/// The client should get a new executor, and start its call again.
class UnknownExecutorError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// Several threads may use it at once.
class Executor {
 public:
  explicit Executor(std::optional<int64_t> clients) : clients_(clients) {}

  std::optional<int64_t> clients() const { return clients_; }

  /// Gives the new value's id.
  std::string add(Term term);
  /// Throws a `ValueError` if there is none.
  Term at(const std::string& id) const;
  /// Does nothing if there is none.
  void dispose(const std::string& id);

 private:
  std::optional<int64_t> clients_;
  mutable std::mutex mutex_;
  uint64_t made_ = 0;
  std::unordered_map<std::string, Term> terms_;
};

/// Several threads may use it at once. A `peer` is gRPC's name for the far end of a connection.
class Executors {
 public:
  /// Gives an id that no other worker, nor an earlier run of this one, has given. It first drops
  /// what clients have left behind: the executors of closed connections, and the least recently
  /// used ones of a connection that has too many.
  std::string open(std::optional<int64_t> clients, const std::string& peer);
  /// Null if there is none. From now on it belongs to this connection.
  std::shared_ptr<Executor> find(const std::string& id, const std::string& peer);
  /// Does nothing if there is none. A request that is using it still ends normally.
  void close(const std::string& id);

 private:
  struct Entry {
    std::string id;
    std::string peer;
    std::shared_ptr<Executor> executor;
  };

  std::mutex mutex_;
  /// The most recently used first.
  std::list<Entry> entries_;
};

}  // namespace hansa::worker
