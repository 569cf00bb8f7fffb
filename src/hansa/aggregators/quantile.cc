#include "hansa/aggregators/quantile.h"

#include <cmath>
#include <limits>

#include "hansa/aggregators/parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::map_local;
using internal::State;

/// An estimate that reached zero or infinity could never come back.
constexpr double kSmallestEstimate = 1e-30;
constexpr double kLargestEstimate = 1e30;

void check(const QuantileOptions& options) {
  const auto within = [](double number, double least, double most, std::string_view what) {
    if (number >= least && number <= most) return;
    throw ValueError("{} must be from {:g} to {:g}, got {}", what, least, most, number);
  };
  const double most = std::numeric_limits<float>::max();
  within(options.initial_estimate, options.geometric_update ? kSmallestEstimate : -kLargestEstimate,
         kLargestEstimate, "the initial estimate");
  within(options.target_quantile, 0, 1, "the target quantile");
  within(options.learning_rate, 0, most, "the estimate's learning rate");
  within(options.increment, 0, most, "the estimate's increment");
  internal::check_positive(options.multiplier, "the estimate's multiplier");
  if (options.expected_clients)
    internal::check_positive(*options.expected_clients, "the expected number of clients");
  internal::check_unweighted(options.vote_sum, "the sum of a quantile's votes");
}

Symbols initial_tracker(const GraphBuilder& graph, const QuantileOptions& options) {
  const auto number = [&](double value) {
    return graph.constant(Tensor::scalar(static_cast<float>(value)));
  };
  return {{"current_estimate", number(options.initial_estimate)},
          {"target_quantile", number(options.target_quantile)},
          {"learning_rate", number(options.learning_rate)},
          {"below_estimate_state", Symbols()}};
}

Symbols ballot(const Symbol& number, const Symbol& estimate, bool counted) {
  const Symbol below = cast(number <= estimate, DType::kFloat32);
  const Symbol above = cast(number > estimate, DType::kFloat32);
  const Symbol vote = (below - above) / 2;
  return counted ? Symbols::tuple({vote, below + above}) : Symbols(vote);
}

Symbols advance(const Symbols& tracker, const Symbols& tally, const QuantileOptions& options) {
  const Symbol votes = options.expected_clients ? tally : tally[0];
  const Symbol voters =
      options.expected_clients ? scalar_like(votes, *options.expected_clients) : tally[1].symbol();
  // Noise can take this past 0 or 1. To clamp it would bias the estimate of an extreme quantile.
  const Symbol below = votes / voters + 0.5;
  const Symbol step = tracker["learning_rate"] * (tracker["target_quantile"] - below);
  const Symbol estimate = tracker["current_estimate"];
  const Symbol moved =
      options.geometric_update
          ? minimum(maximum(estimate * exp(step), kSmallestEstimate), kLargestEstimate)
          : estimate + step;
  return leafwise::with_field(tracker, "current_estimate",
                              where(logical_and(voters > 0, is_finite(moved)), moved, estimate));
}

}  // namespace

EstimationProcess quantile_estimation(const QuantileOptions& options) {
  check(options);
  const bool counted = !options.expected_clients;
  const Type number = DType::kFloat32;
  const AggregationProcess vote_sum =
      options.vote_sum.create(counted ? Type::tuple({number, number}) : number);
  const State tracker = State::computed(local_computation(
      [&](const GraphBuilder& graph) { return initial_tracker(graph, options); }));
  const State whole = State::zip({{"", tracker}, {"", vote_sum}});

  const auto next = [&](const Traced& state, const Traced& value) {
    const Traced ballots = map_local({value, federated_broadcast(state[0]["current_estimate"])},
                                     [&](const Symbol& mine, const Symbol& estimate) {
                                       return ballot(mine, estimate, counted);
                                     });
    const Traced tally = vote_sum.next(state[1], ballots);
    const Traced advanced = map_local(
        {state[0], tally["result"]},
        [&](const Symbols& old, const Symbols& total) { return advance(old, total, options); });
    return federated_zip(Traced::tuple({advanced, tally["state"]}));
  };
  const auto report = [&](const Traced& state) {
    return map_local({state[0]["current_estimate"]}, [&](const Symbol& estimate) {
      return options.multiplier * estimate + options.increment;
    });
  };
  return {whole.initialize,
          federated_computation({{"state", whole.type}, {"value", at_clients(number)}}, next),
          federated_computation(whole.type, report)};
}

}  // namespace hansa::aggregators
