// The processes of one job under mpirun or srun. docs/cluster.md says how they work together.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "hansa/types/value.h"

namespace hansa {

namespace internal {
struct Job;
class Transport;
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
  /// Internal. Together.
  explicit Ranks(const std::function<std::unique_ptr<internal::Transport>()>& open);
  /// Leaves.
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  /// From 0.
  int rank() const;
  int size() const;

  /// Together. Rank 0's value, which holds no clients.
  Value broadcast(const Value& value);

  // The rest is internal.

  /// Together. Calls `body`. If that throws on one rank, then on the others either this throws, or
  /// whatever `body` does together next.
  void together(const std::function<void()>& body);
  /// Tells the others that this rank is done, and waits until they all are. A rank that still
  /// counts on this one gets an `ExecutionError`.
  void leave();
  /// This rank's part of the cores that it shares with other ranks, and at least 1.
  int threads() const { return threads_; }
  const std::shared_ptr<internal::Job>& job() const { return job_; }
  /// Like `fresh_key`, but each rank draws the same ones.
  uint64_t next_key();

 private:
  std::shared_ptr<internal::Job> job_;
  int threads_ = 1;
  uint64_t key_ = 0;
  uint64_t keys_drawn_ = 0;
};

/// The number of processes that a launcher has started with this one, or else 1. It loads nothing.
int launched_size();

/// The ranks of this process's job, or null if no launcher has started several. The first call
/// loads MPI and waits for all ranks, and they leave when the process ends. Throws if there are
/// several and MPI cannot be loaded.
std::shared_ptr<Ranks> launched_ranks();

}  // namespace hansa
