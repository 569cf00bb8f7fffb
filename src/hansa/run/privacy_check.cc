#include "hansa/run/privacy_check.h"

#include <algorithm>

#include "hansa/aggregators/noise_flow.h"
#include "hansa/language/federated.h"

namespace hansa::program {
namespace {

using aggregators::internal::Flow;
using aggregators::internal::noise_draws;

constexpr const char* kRemedy =
    "send all that the server keeps, as one value, through the run's aggregator, which a function "
    "`algorithm(model, aggregator)` is given";

/// The graph gives the aggregator's state, the mean and its metrics. It holds the multiplier and
/// the denominator.
bool is_runs_own(const Setup& setup, const GraphProgram& draw) {
  const Type& result = draw.type().result();
  if (!result.is_struct() || result.size() != 3) return false;
  const AggregationProcess own = setup.privacy_plan->aggregator().create(result[1]);
  return noise_draws(own.next).at(0)->fingerprint() == draw.fingerprint();
}

void check_clip(const Value& state, double wanted) {
  for (size_t index = 0; state.kind() == Value::Kind::kStruct && index < state.size(); ++index) {
    const Value& part = state[index];
    if (state.name(index) == "l2_norm_clip" && type_of(part) == DType::kFloat32 &&
        part.item<float>() != static_cast<float>(wanted)) {
      throw ValueError("the process clips at {}, but privacy.clip_norm is {}; {}",
                       part.item<float>(), wanted, kRemedy);
    }
    check_clip(part, wanted);
  }
}

std::optional<Traced> public_part(const Traced& value, const Type& type,
                                  std::span<const Flow> flows) {
  if (std::ranges::none_of(flows, &Flow::is_exact)) return value;
  std::vector<NamedTraced> kept;
  for (size_t index = 0; type.is_struct() && index < type.size(); ++index) {
    const std::span<const Flow> own = flows.first(type[index].leaf_count());
    flows = flows.subspan(own.size());
    if (const std::optional<Traced> part = public_part(value[index], type[index], own))
      kept.push_back({type.fields()[index].name, *part});
  }
  if (kept.empty()) return std::nullopt;
  return federated_zip(Traced::structure(kept));
}

}  // namespace

void check_private(const Setup& setup, const learning::LearningProcess& process) {
  aggregators::internal::check_nothing_exact_is_kept(process.next, kRemedy);
  const std::vector<GraphProgramPtr> draws = noise_draws(process.next);
  if (draws.size() != 1) {
    throw ValueError("epsilon counts one draw of noise a round, and the process has {}; {}",
                     draws.size(), kRemedy);
  }
  if (!is_runs_own(setup, *draws[0])) {
    throw ValueError(
        "the process's noise is not what epsilon is counted for: that has a multiplier of {}, and "
        "{} clients a round; {}",
        setup.privacy_plan->noise_multiplier(), setup.cohort_size, kRemedy);
  }
  check_clip(setup.runtime.run(process.initialize, std::nullopt, {.call_number = 0}),
             setup.privacy->clip_norm);
}

Traced without_exact_metrics(const learning::LearningProcess& process, const Traced& output) {
  const std::vector<Flow> flows = aggregators::internal::flows_into(process.next, "metrics");
  const Traced metrics = output["metrics"];
  std::vector<NamedTraced> fields = {
      {"state", output["state"]},
      {"metrics",
       public_part(metrics, metrics.type().member(), flows).value_or(nothing_at_server())}};
  if (process.initial_client_state) fields.push_back({"client_state", output["client_state"]});
  return Traced::structure(fields);
}

bool draws_noise(const learning::LearningProcess& process) {
  return !noise_draws(process.next).empty();
}

}  // namespace hansa::program
