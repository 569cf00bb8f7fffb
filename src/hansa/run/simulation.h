// Clients that drop out or are slow: the experiment's `[simulate]` table, on a virtual clock. Every
// result depends only on the seed, the round and the clients, and not on who else is in the cohort.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hansa/data/client_data.h"

namespace hansa::program {

struct SimulationSettings {
  /// Whether a round has anything to simulate.
  bool is_active() const { return dropout > 0 || has_clock || min_epochs; }
  /// Whether a client may report after less than all of its work.
  bool shortens_work() const { return partial_work || min_epochs; }

  /// The probability that a client leaves a round, at a uniformly random point of its work.
  double dropout = 0;
  /// Whether rounds are timed. The table turns it on by setting any of the keys below.
  bool has_clock = false;
  /// The speed of the median client.
  double examples_per_second = 100;
  /// A client's speed and its bandwidth are each log-normal, and fixed for the whole run. This is
  /// the standard deviation of their natural logarithms.
  double speed_spread = 1;
  /// The bandwidth of the median client. If not set, sending takes no time.
  std::optional<double> bytes_per_second;
  /// The virtual seconds after which the server stops waiting for a client.
  std::optional<double> deadline;
  /// Whether a client that would miss the deadline reports the whole steps that it can finish and
  /// send by then. If that is none, it is late.
  bool partial_work = false;
  /// If set, a straggler sets out to do only some epochs, drawn uniformly in each round from this
  /// number up to all of them.
  std::optional<int64_t> min_epochs;
  /// The probability that a client is such a straggler in a round.
  double stragglers = 1;
};

/// What a round asks of a client.
struct Workload {
  int64_t epochs = 1;
  /// If set, a client takes so many steps, whatever `epochs` is.
  std::optional<int64_t> steps;
  /// The examples in a step. Zero means all of the client's.
  int64_t batch_size = 0;
  /// Down and up together.
  int64_t bytes = 0;
};

struct Attempt {
  enum class Outcome { kReports, kDropsOut, kIsLate };

  Outcome outcome = Outcome::kReports;
  /// Until the server has its report, sees it leave, or gives up.
  double seconds = 0;
  /// Set if it reports after only so many of its steps.
  std::optional<int64_t> steps;
};

Attempt simulate_client(const SimulationSettings& settings, uint64_t seed, int64_t round,
                        const std::string& id, int64_t examples, const Workload& workload);
/// It loads the client, to count its examples.
Attempt simulate_client(const SimulationSettings& settings, uint64_t seed, int64_t round,
                        const data::ClientData& clients, size_t client, const Workload& workload);

struct SimulatedRound {
  /// The members of the cohort that report back, in their order.
  std::vector<size_t> reporting;
  int64_t dropped = 0;
  int64_t late = 0;
  /// Until the last attempt ends. Zero without a clock.
  double seconds = 0;
  /// How many of `reporting` did only a part of their work.
  int64_t partial = 0;
};

/// `cohort` has numbers of `clients`. Dropouts alone load no client.
SimulatedRound simulate_round(const SimulationSettings& settings, uint64_t seed, int64_t round,
                              const data::ClientData& clients, const std::vector<size_t>& cohort,
                              const Workload& workload);

}  // namespace hansa::program
