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

/// Those that the client sets out to do.
int64_t epochs_of(const SimulationSettings& settings, uint64_t seed, int64_t round,
                  const std::string& id, const Workload& workload) {
  if (workload.steps || settings.min_epochs.value_or(workload.epochs) >= workload.epochs)
    return workload.epochs;
  Random random(derive_key(derive_key(derive_key(seed, "epochs"), round), id));
  if (uniform(random) >= settings.stragglers) return workload.epochs;
  return *settings.min_epochs +
         static_cast<int64_t>(random.below(workload.epochs - *settings.min_epochs + 1));
}

/// A client's steps, as `data::make_batches` cuts them. They are counted in doubles, which no
/// settings overflow.
class Steps {
 public:
  Steps(const Workload& workload, int64_t examples)
      : batch_(static_cast<double>(
            workload.batch_size == 0 || examples == 0 ? examples : workload.batch_size)),
        pass_(workload.steps ? batch_ : static_cast<double>(examples)),
        per_pass_(examples == 0 ? 0 : std::ceil(pass_ / batch_)) {}

  /// With a fixed number of steps, each is a pass.
  double in_passes(int64_t passes) const { return per_pass_ * static_cast<double>(passes); }
  double examples_in(double steps) const {
    if (steps == 0) return 0;
    return std::floor(steps / per_pass_) * pass_ + std::fmod(steps, per_pass_) * batch_;
  }
  /// The whole steps that take at most so many examples.
  double within(double examples) const {
    if (examples <= 0) return 0;
    return std::floor(examples / pass_) * per_pass_ +
           std::floor(std::fmod(examples, pass_) / batch_);
  }

 private:
  double batch_;
  double pass_;
  double per_pass_;
};

int64_t as_count(double steps) { return static_cast<int64_t>(std::min(steps, 0x1p62)); }

}  // namespace

Attempt simulate_client(const SimulationSettings& settings, uint64_t seed, int64_t round,
                        const std::string& id, int64_t examples, const Workload& workload) {
  Random device(derive_key(derive_key(seed, "device"), id));
  const double speed = log_normal(device, settings.examples_per_second, settings.speed_spread);
  const double sending =
      settings.bytes_per_second
          ? static_cast<double>(workload.bytes) /
                log_normal(device, *settings.bytes_per_second, settings.speed_spread)
          : 0;
  const Steps steps(workload, examples);
  const int64_t epochs = epochs_of(settings, seed, round, id, workload);
  const double planned = steps.in_passes(workload.steps.value_or(epochs));
  Attempt attempt{.seconds = steps.examples_in(planned) / speed + sending};
  if (epochs < workload.epochs) attempt.steps = as_count(planned);
  if (settings.partial_work && settings.deadline && attempt.seconds > *settings.deadline &&
      planned > 1) {
    const double done = std::min(steps.within((*settings.deadline - sending) * speed), planned - 1);
    if (done >= 1) {
      attempt.steps = as_count(done);
      // Rounding must not make it late.
      attempt.seconds = std::min(steps.examples_in(done) / speed + sending, *settings.deadline);
    }
  }
  if (const std::optional<double> fraction = leaves_at(settings, seed, round, id))
    attempt = {Attempt::Outcome::kDropsOut, attempt.seconds * *fraction};
  if (settings.deadline && attempt.seconds > *settings.deadline)
    attempt = {Attempt::Outcome::kIsLate, *settings.deadline};
  return attempt;
}

Attempt simulate_client(const SimulationSettings& settings, uint64_t seed, int64_t round,
                        const data::ClientData& clients, size_t client, const Workload& workload) {
  return simulate_client(settings, seed, round, clients.id(client),
                         static_cast<int64_t>(clients.load(client).rows.size()), workload);
}

SimulatedRound simulate_round(const SimulationSettings& settings, uint64_t seed, int64_t round,
                              const data::ClientData& clients, const std::vector<size_t>& cohort,
                              const Workload& workload) {
  if (!settings.is_active()) return {cohort};
  SimulatedRound result;
  for (const size_t client : cohort) {
    const Attempt attempt =
        settings.has_clock
            ? simulate_client(settings, seed, round, clients, client, workload)
            // Without a clock, no outcome depends on the client's size.
            : simulate_client(settings, seed, round, clients.id(client), 0, workload);
    result.seconds = std::max(result.seconds, attempt.seconds);
    if (attempt.outcome == Attempt::Outcome::kReports) {
      result.reporting.push_back(client);
      if (attempt.steps) ++result.partial;
    } else {
      ++(attempt.outcome == Attempt::Outcome::kIsLate ? result.late : result.dropped);
    }
  }
  return result;
}

}  // namespace hansa::program
