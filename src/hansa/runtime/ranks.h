// The processes of one job under mpirun or srun. docs/cluster.md says how they work together.
// This is the interface, and hansa/ranks/ implements it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "hansa/types/value.h"

namespace hansa {

namespace internal {
struct SharedCall;
class StateDirectory;
}  // namespace internal

/// Another rank was interrupted, as by a signal.
class RankStopped : public ExecutionError {
 public:
  RankStopped() : ExecutionError("another rank was stopped") {}
};

/// Every rank runs the same program. What is marked "together" here and elsewhere must be called by
/// all ranks, in the same order, and by one thread at a time; ranks that differ get a `ValueError`.
/// It then returns on all of them or throws on all of them.
class Ranks {
 public:
  Ranks() = default;
  /// Leaves.
  virtual ~Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  /// From 0.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Together. Rank 0's value, which holds no clients.
  virtual Value broadcast(const Value& value) = 0;

  // The rest is internal.

  /// Together. Calls `body`. If that throws on one rank, then on the others either this throws, or
  /// whatever `body` does together next.
  virtual void together(const std::function<void()>& body) = 0;
  /// Tells the others that this rank is done, and waits until they all are. A rank that still
  /// counts on this one gets an `ExecutionError`.
  virtual void leave() = 0;
  /// This rank's part of the cores that it shares with other ranks, and at least 1.
  virtual int threads() const = 0;
  /// Like `fresh_key`, but each rank draws the same ones.
  virtual uint64_t next_key() = 0;
  /// Together. Rank 0's assets, by hash. A rank is sent those that it does not hold.
  virtual std::map<std::string, Tensor> share_assets(
      const std::map<std::string, Tensor>& assets) = 0;
  /// Together.
  virtual Value run(const internal::SharedCall& call) = 0;
  /// `read` gives other ranks a client's state that this one has announced.
  virtual std::unique_ptr<internal::StateDirectory> make_directory(
      std::function<std::vector<Tensor>(const std::string& id)> read) const = 0;
};

/// The number of processes that a launcher has started with this one, or else 1. It loads nothing.
int launched_size();

/// The ranks of this process's job, or null if no launcher has started several. The first call
/// loads MPI and waits for all ranks, and they leave when the process ends. Throws if there are
/// several and MPI cannot be loaded.
std::shared_ptr<Ranks> launched_ranks();

}  // namespace hansa
