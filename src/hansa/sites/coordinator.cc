#include "hansa/sites/coordinator.h"

#include <thread>

#include "hansa/aggregators/parts.h"
#include "hansa/base/interrupt.h"
#include "hansa/base/random.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"
#include "hansa/rpc/masks.h"
#include "hansa/run/algorithm.h"

namespace hansa::sites {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;
using wire::Refusal;

constexpr double kPatience = 3600;

/// Takes the place of the sites, to learn the program and check it before any has joined.
class Rehearsal : public internal::StageRunner {
 public:
  struct Over {
    Computation computation;
  };

  explicit Rehearsal(const Terms& terms) : terms_(terms) {}

  void run(const Computation& computation, size_t /*stage*/, const internal::StageSinks& /*sinks*/,
           internal::CallState& call, ThreadPool& /*pool*/,
           const CallOptions& /*options*/) override {
    const compiler::StagedProgram& program = call.program.staged;
    for (size_t stage = 0; stage < program.stages.size(); ++stage) {
      try {
        if (program.stages[stage].has_clients()) make_manifest(program, stage, terms_.protection());
      } catch (const ValueError& error) {
        if (!terms_.masked) throw;
        throw ValueError("{}; {}", error.what(), kWithoutMasks);
      }
    }
    if (terms_.parameters.empty()) describe_inputs(call);
    throw Over{computation};
  }

 private:
  const Terms& terms_;
};

/// A site adds noise to all that it sends, so the program must ask for the update alone: for no
/// weight, no count and no metrics.
void send_only_updates(program::Setup& setup) {
  namespace parts = aggregators::internal;
  const auto make_mean = [](const Type& type, const std::optional<Type>& /*weight*/) {
    return parts::make_process(
        parts::State(stateless_initialize()), type, {}, [](const parts::Round& round) {
          return measured_output(round.state, federated_mean(round.value), nothing_at_server());
        });
  };
  setup.options.aggregator = {.make = make_mean, .is_private = true};
  setup.options.weighting = learning::ClientWeighting::kUniform;
  if (!setup.model) return;
  // `amend` blanks what comes of these. Zeros would pass for a round without examples.
  const Type totals = learning::totals_type(setup.model.value());
  const Computation stand_ins = local_computation([&](const GraphBuilder& graph) {
    return setup.model->finalize(
        map_leaves(leafwise::zeros(graph, totals), [](const Symbol& zero) { return zero + 1; }));
  });
  setup.options.metrics_aggregator = federated_computation(
      at_clients(totals),
      [&](const Traced& /*totals*/) { return federated_eval(stand_ins, Placement::kServer); });
}

}  // namespace

Coordinator::Coordinator(ServeSettings settings, bool masked, Switchboard& switchboard, Log log)
    : settings_(std::move(settings)),
      switchboard_(switchboard),
      log_(std::move(log)),
      inquiries_(switchboard, settings_.deadline, log_),
      terms_{fmt::format("{:016x}{:016x}", fresh_key(), fresh_key()), masked, settings_.noise,
             settings_.deadline},
      standings_(settings_.names.size()) {}

void Coordinator::prepare(program::Setup& setup) {
  encoding_ = to_json(setup.data.encoding);
  is_private_ = setup.privacy.has_value();
  hides_cohorts_ = is_private_ && setup.cohort_size < settings_.names.size();
  // A private sample must be drawn once a round, however many attempts that takes.
  sample_ = std::exchange(setup.sample, [this](int64_t /*round*/) { return cohort_; });
  if (settings_.noise) send_only_updates(setup);
}

void Coordinator::hand_out(std::string task, std::vector<Tensor> parameters) {
  encoding_ = std::move(task);
  terms_.parameters = std::move(parameters);
}

void Coordinator::rehearse(const Train& train) {
  cohort_ = {0};
  Rehearsal rehearsal(terms_);
  try {
    train(&rehearsal);
  } catch (const Rehearsal::Over& over) {
    offer_.emplace(over.computation, encoding_);
  }
  log_("The program's hash is " + offer_.value().hash);
}

program::RoundResult Coordinator::run_round(int64_t round, const Train& train) {
  if (!offer_) rehearse(train);
  sampled_ = sample_(round);
  short_since_.reset();
  may_repeat_ = true;
  has_diverged_ = false;
  for (attempts_ = 1;; ++attempts_) {
    const std::vector<Attempt::Member> members = gather(round);
    Attempt attempt(switchboard_, terms_, *offer_, round, members, may_repeat_);
    try {
      program::RoundResult result = train(&attempt);
      for (const size_t site : cohort_) {
        standings_[site] = {};
        counted_[settings_.names[site]] = attempt.id();
      }
      is_resampled_ = !attempt.resampled().empty();
      if (is_resampled_ && !hides_cohorts_) {
        log_(
            fmt::format("Round {}: {} trained on a resample, so as not to repeat a masked update; "
                        "the round has "
                        "no training metrics",
                        round, join(attempt.resampled())));
      }
      return result;
    } catch (const Abandoned& abandoned) {
      note_failures(round, abandoned.failures);
    }
  }
}

size_t Coordinator::number_of(const std::string& site) const {
  return std::ranges::lower_bound(settings_.names, site) - settings_.names.begin();
}

void Coordinator::note_failures(int64_t round, const Failures& failures) {
  const size_t sampled_before = sampled_.size();
  const bool could_repeat = may_repeat_;
  for (const auto& [site, failure] : failures) {
    // Even the round's number would tell, beside the line for a site that has left.
    log_(hides_cohorts_ ? "Abandoned an attempt because of a site: " + failure.reason
                        : fmt::format("Round {}: abandoned attempt {} because of {}: {}", round,
                                      attempts_, site, failure.reason));
    const Refusal::Kind kind = failure.kind;
    if (kind == Refusal::MEASURED && cohort_.size() == sampled_before) {
      throw ExecutionError(
          "a site has measured this model in another secure sum, and the two totals could be "
          "subtracted; measure it with the same sites and examples as then, or, {}",
          kWithoutMasks);
    }
    if (kind == Refusal::CANNOT_REPEAT && could_repeat) {
      may_repeat_ = false;
    } else if (terms_.masked && (kind == Refusal::NOT_FINITE || kind == Refusal::ZERO)) {
      // It would give the same again, and a simulation too goes on without it.
      std::erase(sampled_, number_of(site));
      has_diverged_ = has_diverged_ || kind == Refusal::NOT_FINITE;
    } else {
      if (kind == Refusal::UNAPPROVED) inquiries_.await(site);
      bench(round, site, failure.reason);
    }
  }
  if (sampled_.size() < sampled_before) check_enough_are_left(round);
}

void Coordinator::bench(int64_t round, const std::string& site, const std::string& reason) {
  Standing& standing = standings_[number_of(site)];
  standing.last_failure = reason;
  const int doublings = std::min(standing.failures++, 7);
  standing.out_through_round = round + std::min((1 << doublings) - 1, 8);
  standing.not_before = Clock::now() + 250ms * (1 << doublings);
}

void Coordinator::check_enough_are_left(int64_t round) {
  const size_t needed = settings_.minimum.value_or(rpc::kFewestMaskedSites);
  if (sampled_.size() >= needed) return;
  // Updates vanish as a learning rate decays. But a private sum must not lose several sites for
  // one.
  if (!has_diverged_ && !counted_.empty() && !is_private_) {
    log_(fmt::format("Round {}: too few sites have an update for a secure sum, so it counts none",
                     round));
    sampled_.clear();
    return;
  }
  throw ExecutionError(
      "a secure sum needs {} sites, and fewer have a result to add; {}", needed,
      has_diverged_ ? "try a lower learning rate, and check that all sites use the same units"
                    : "check their labels, the learning rate, and any bound at which the "
                      "aggregator zeroes an update");
}

void Coordinator::check_patience(size_t needed, std::vector<std::string> missing) {
  const Clock::time_point now = Clock::now();
  const size_t awaited =
      std::ranges::count_if(missing, [&](const auto& site) { return inquiries_.awaits(site); });
  // A person may take a day to approve.
  if (!short_since_ || (!settings_.patience && cohort_.size() + awaited >= needed))
    short_since_ = now;
  if (now - *short_since_ <= Seconds(settings_.patience.value_or(kPatience))) return;
  for (std::string& site : missing) {
    const std::string why = inquiries_.awaits(site) ? "it has not approved the program"
                                                    : standings_[number_of(site)].last_failure;
    if (!why.empty()) site += fmt::format(" ({})", why);
  }
  throw ExecutionError("{} for longer than sites.patience; --resume goes on from here",
                       hides_cohorts_ ? "it has been without enough sites"
                                      : fmt::format("it needs {} sites, and has been without {}",
                                                    needed, join(missing)));
}

std::vector<Attempt::Member> Coordinator::gather(int64_t round) {
  const size_t needed = std::min(settings_.minimum.value_or(sampled_.size()), sampled_.size());
  Clock::time_point next_notice = Clock::now() + 1s;
  std::optional<Clock::time_point> enough_since;
  for (;; std::this_thread::sleep_for(10ms)) {
    check_interruption();
    const Clock::time_point now = Clock::now();
    const std::map<std::string, LinkPtr> present = inquiries_.willing(*offer_);
    std::vector<std::string> missing;
    const auto choose = [&](const auto& is_fit) {
      cohort_.clear();
      missing.clear();
      for (const size_t site : sampled_) {
        const std::string& name = settings_.names[site];
        present.contains(name) && is_fit(standings_[site]) ? cohort_.push_back(site)
                                                           : missing.push_back(name);
      }
      return cohort_.size() >= needed;
    };
    const auto is_in = [&](const Standing& site) { return site.out_through_round < round; };
    const bool is_short = !choose(is_in);
    if (is_short) check_patience(needed, missing);
    const bool has_enough = !is_short || choose([&](const Standing& site) {
      return is_in(site) || site.not_before <= now;
    });
    if (!has_enough) enough_since.reset();
    if (has_enough && !enough_since) enough_since = now;

    if (has_enough &&
        (has_gathered_ || missing.empty() || now - *enough_since > Seconds(settings_.wait))) {
      has_gathered_ = true;
      std::vector<Attempt::Member> members;
      for (const size_t site : cohort_) {
        const std::string& name = settings_.names[site];
        members.push_back({present.at(name), counted_.contains(name) ? counted_.at(name) : 0});
      }
      return members;
    }
    if (now >= next_notice) {
      log_(hides_cohorts_
               ? "Waiting for sites"
               : fmt::format("Round {}: waiting for {}; it has {} of the {} sites that it needs",
                             round, join(missing), std::min(cohort_.size(), needed), needed));
      next_notice = now + 60s;
    }
  }
}

void Coordinator::amend(program::Metrics& metrics) const {
  for (program::Metric& metric : metrics.entries) {
    const bool is_from_sites = metric.name.starts_with("train_") || metric.name == "examples";
    if ((terms_.protection().any() && metric.name == "rejected") ||
        ((terms_.noise || is_resampled_) && is_from_sites)) {
      metric.value.reset();
    }
  }
  // Beside a site's outage, a further attempt would show that it was sampled.
  metrics.entries.push_back(
      {"attempts", hides_cohorts_ ? std::nullopt : std::optional<double>(attempts_)});
}

Value Coordinator::state() const {
  std::vector<std::pair<std::string, Value>> counted(counted_.begin(), counted_.end());
  return Value::structure({{"run", terms_.run}, {"counted", Value::structure(std::move(counted))}});
}

void Coordinator::restore(const Value& state) {
  terms_.run = state["run"].item<std::string>();
  const Value& counted = state["counted"];
  counted_.clear();
  for (size_t index = 0; index < counted.size(); ++index)
    counted_[counted.name(index)] = counted[index].item<uint64_t>();
}

}  // namespace hansa::sites
