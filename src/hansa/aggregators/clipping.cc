#include "hansa/aggregators/clipping.h"

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/noise_flow.h"
#include "hansa/aggregators/parts.h"
#include "hansa/aggregators/presets.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::State;

/// How clipping and zeroing differ.
struct Rule {
  std::string name;
  std::string count;
  Norm norm;
  bool scales;
};

Symbol norm_of(const Symbols& value, Norm norm) {
  if (norm == Norm::kL2) return internal::l2_norm(value);
  if (norm == Norm::kMaximum) {
    // Two passes that only read are faster than one that writes the magnitudes.
    return maximum(maximum(internal::largest(value, DType::kFloat32), 0),
                   -internal::smallest(value, DType::kFloat32));
  }
  std::vector<Symbol> sums;
  for (const Symbol& x : value.leaves())
    sums.push_back(
        cast(reduce_sum(abs(internal::widened(internal::flattened(x)))), DType::kFloat32));
  return reduce_sum(stack(sums));
}

Symbols limit(const Symbols& value, const Symbol& bound, const Rule& rule) {
  const Symbol norm = value.leaves().empty() ? scalar_like(bound, 0) : norm_of(value, rule.norm);
  const Symbol finite = is_finite(norm);
  const Symbol fits = logical_and(finite, norm <= bound);
  Symbols limited = value;
  if (rule.scales) {
    const Symbol factor = where(fits, scalar_like(bound, 1), divide_no_nan(bound, norm));
    limited = map_leaves(value, [&](const Symbol& x) {
      const Symbol wide = internal::widened(x);
      return cast(cast(factor, wide.dtype()) * wide, x.dtype());
    });
  }
  return {{"value", leafwise::zero_unless(rule.scales ? finite : fits, limited)},
          {"norm", norm},
          {"changed", cast(logical_not(fits), DType::kInt32)}};
}

EstimationProcess to_process(const NormBound& bound, const std::string& what) {
  if (const auto* process = std::get_if<EstimationProcess>(&bound)) {
    internal::check_scalar_estimator(*process, what);
    return *process;
  }
  internal::check_positive(std::get<double>(bound), what);
  const auto number = static_cast<float>(std::get<double>(bound));
  const Type nothing = at_server(Type());
  return {stateless_initialize(),
          federated_computation({{"state", nothing}, {"value", at_clients(DType::kFloat32)}},
                                [](const Traced& state, const Traced&) { return state; }),
          federated_computation(nothing,
                                [&](const Traced&) { return federated_value(number, kServer); })};
}

Factory limiting(const Rule& rule, const NormBound& bound, const Factory& inner_factory,
                 const Factory& count_sum, PrivateCount private_count) {
  internal::check_unweighted(count_sum, fmt::format("the sum of the {}", rule.count));
  const EstimationProcess bounds = to_process(bound, fmt::format("the {} norm", rule.name));
  return internal::around(inner_factory, [=](const Type& type, const std::optional<Type>& weight) {
    internal::check_floating(type, fmt::format("the value for {}", rule.name));
    const AggregationProcess inner = inner_factory.create(type, weight);
    const AggregationProcess counter = count_sum.create(DType::kInt32);
    const std::string norm_name = rule.name + "_norm";
    const std::string counter_name = rule.count + "_agg";
    const bool is_private = internal::adds_noise(inner);

    const auto next = [&](const internal::Round& round) {
      const Traced most = bounds.report(round.state[0]);
      const Traced limited = internal::map_local(
          {round.value, federated_broadcast(most)},
          [&](const Symbols& value, const Symbol& mine) { return limit(value, mine, rule); });
      const Traced output = round.forward(inner, round.state[1], limited["value"]);
      const Traced count = counter.next(round.state[2], limited["changed"]);
      std::vector<NamedTraced> measurements = {{rule.name, output["measurements"]},
                                               {norm_name, most}};
      if (!is_private) {
        measurements.push_back({rule.count, count["result"]});
      } else if (private_count == PrivateCount::kDiagnostic) {
        measurements.push_back({rule.count, internal::as_diagnostic(count["result"])});
      }
      return measured_output(
          federated_zip({{norm_name, bounds.next(round.state[0], limited["norm"])},
                         {"inner_agg", output["state"]},
                         {counter_name, count["state"]}}),
          output["result"], federated_zip(Traced::structure(measurements)));
    };
    return internal::make_process(
        State::zip({{norm_name, bounds}, {"inner_agg", inner}, {counter_name, counter}}), type,
        weight, next);
  });
}

using declared::Values;

declared::Parameter order_parameter() { return declared::choice("order", {"max", "l1", "l2"}); }

Norm order_in(const Values& values) {
  const std::string& order = values.text("order");
  if (order == "max") return Norm::kMaximum;
  return order == "l1" ? Norm::kL1 : Norm::kL2;
}

std::vector<declared::Parameter> estimate_parameters(const QuantileOptions& defaults) {
  return {declared::number("initial_estimate", defaults.initial_estimate),
          declared::number("target_quantile", defaults.target_quantile),
          declared::number("learning_rate", defaults.learning_rate),
          declared::number("multiplier", defaults.multiplier),
          declared::number("increment", defaults.increment)};
}

EstimationProcess estimate_in(const Values& values) {
  return quantile_estimation({.initial_estimate = values.number("initial_estimate"),
                              .target_quantile = values.number("target_quantile"),
                              .learning_rate = values.number("learning_rate"),
                              .multiplier = values.number("multiplier"),
                              .increment = values.number("increment")});
}

}  // namespace

Factory clipping(const NormBound& bound, const Factory& inner, const Factory& count_sum,
                 PrivateCount count) {
  return limiting({"clipping", "clipped_count", Norm::kL2, true}, bound, inner, count_sum, count);
}

Factory zeroing(const NormBound& bound, const Factory& inner, Norm norm, const Factory& count_sum,
                PrivateCount count) {
  return limiting({"zeroing", "zeroed_count", norm, false}, bound, inner, count_sum, count);
}

// Only a run has diagnostics, in which to keep an exact count around noise.

AggregatorDef clip_def() {
  const auto with = [](PrivateCount count) {
    return [count](const Values& values, const Factory& inner) {
      return clipping(values.number("norm"), inner, flag_sum(), count);
    };
  };
  return {
      .declaration = {"clip", "Scales an update down to that L2 norm", {declared::number("norm")}},
      .default_inner = "mean",
      .make = with(PrivateCount::kHidden),
      .around_private = with(PrivateCount::kDiagnostic)};
}

AggregatorDef zero_def() {
  const auto with = [](PrivateCount count) {
    return [count](const Values& values, const Factory& inner) {
      return zeroing(values.number("norm"), inner, order_in(values), flag_sum(), count);
    };
  };
  return {.declaration = {"zero",
                          "Replaces a larger update with zeros, and leaves its weight",
                          {declared::number("norm"), order_parameter()}},
          .default_inner = "mean",
          .make = with(PrivateCount::kHidden),
          .around_private = with(PrivateCount::kDiagnostic)};
}

AggregatorDef adaptive_clip_def() {
  return {.declaration = {"adaptive_clip",
                          "Clips to `multiplier * estimate + increment`, where the estimate tracks "
                          "that quantile of the norms",
                          estimate_parameters(clipping_quantile())},
          .default_inner = "mean",
          .make = [](const Values& values, const Factory& inner) {
            return clipping(estimate_in(values), inner);
          }};
}

AggregatorDef adaptive_zero_def() {
  std::vector<declared::Parameter> parameters = estimate_parameters(zeroing_quantile());
  parameters.push_back(order_parameter());
  return {.declaration = {"adaptive_zero", "Zeroes an update above such an estimate", parameters},
          .default_inner = "mean",
          .make = [](const Values& values, const Factory& inner) {
            return zeroing(estimate_in(values), inner, order_in(values));
          }};
}

}  // namespace hansa::aggregators
