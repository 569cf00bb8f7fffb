#include "hansa/run/simulation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "hansa/base/random.h"

namespace hansa::program {
namespace {

/// In (0, 1).
double uniform(Random& random) {
  return (static_cast<double>(random.bits() >> 12) + 0.5) * 0x1p-52;
}

double log_normal(Random& random, double median, double spread) {
  const double radius = std::sqrt(-2 * std::log(uniform(random)));
  return median * std::exp(spread * radius * std::cos(2 * std::numbers::pi * uniform(random)));
}

/// If the client drops out, the fraction of its work that it does first.
std::optional<double> leaves_at(const SimulationSettings& settings, uint64_t seed, int64_t round,
                                const std::string& id) {
  Random random(derive_key(derive_key(derive_key(seed, "dropout"), round), id));
  if (uniform(random) >= settings.dropout) return std::nullopt;
  return uniform(random);
}

double examples_to_process(const Workload& workload, size_t owned) {
  const auto examples = static_cast<double>(owned);
  if (!workload.steps) return examples * static_cast<double>(workload.epochs);
  const bool whole = workload.batch_size == 0 || owned == 0;
  return static_cast<double>(*workload.steps) *
         (whole ? examples : static_cast<double>(workload.batch_size));
}

}  // namespace

Attempt simulate_client(const SimulationSettings& settings, uint64_t seed, int64_t round,
                        const data::ClientData& clients, size_t client, const Workload& workload) {
  const std::string id = clients.id(client);
  Random device(derive_key(derive_key(seed, "device"), id));
  Attempt attempt;
  attempt.seconds = examples_to_process(workload, clients.load(client).rows.size()) /
                    log_normal(device, settings.examples_per_second, settings.speed_spread);
  if (settings.bytes_per_second) {
    attempt.seconds += static_cast<double>(workload.bytes) /
                       log_normal(device, *settings.bytes_per_second, settings.speed_spread);
  }
  if (const std::optional<double> fraction = leaves_at(settings, seed, round, id))
    attempt = {Attempt::Outcome::kDropsOut, attempt.seconds * *fraction};
  if (settings.deadline && attempt.seconds > *settings.deadline)
    attempt = {Attempt::Outcome::kIsLate, *settings.deadline};
  return attempt;
}

SimulatedRound simulate_round(const SimulationSettings& settings, uint64_t seed, int64_t round,
                              const data::ClientData& clients, const std::vector<size_t>& cohort,
                              const Workload& workload) {
  if (!settings.is_active()) return {cohort};
  SimulatedRound result;
  for (const size_t client : cohort) {
    Attempt attempt;
    if (settings.has_clock) {
      attempt = simulate_client(settings, seed, round, clients, client, workload);
    } else if (leaves_at(settings, seed, round, clients.id(client))) {
      attempt.outcome = Attempt::Outcome::kDropsOut;
    }
    result.seconds = std::max(result.seconds, attempt.seconds);
    if (attempt.outcome == Attempt::Outcome::kReports) {
      result.reporting.push_back(client);
    } else {
      ++(attempt.outcome == Attempt::Outcome::kIsLate ? result.late : result.dropped);
    }
  }
  return result;
}

}  // namespace hansa::program
