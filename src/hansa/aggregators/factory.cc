#include "hansa/aggregators/factory.h"

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/exact_sum.h"
#include "hansa/aggregators/noise_flow.h"
#include "hansa/aggregators/parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::check_unweighted;
using internal::make_process;
using internal::Round;
using internal::State;

/// The names of the two sums in the state and in the measurements.
struct Names {
  const char* value_state;
  const char* weight_state;
  const char* weight_measurement;
};

constexpr Names kUnweightedNames = {"", "", "mean_count"};

/// What the means share: a sum of values over a sum of weights.
class Quotient {
 public:
  Quotient(AggregationProcess values, AggregationProcess weights, Names names, bool no_nan)
      : values_(std::move(values)), weights_(std::move(weights)), names_(names), no_nan_(no_nan) {}

  State state() const {
    return State::zip({{names_.value_state, values_}, {names_.weight_state, weights_}});
  }

  Traced next(const Traced& state, const Traced& value, const Traced& weight) const {
    const Traced top = values_.next(state[0], value);
    const Traced bottom = weights_.next(state[1], weight);
    const Traced sums = federated_zip(Traced::tuple({top["result"], bottom["result"]}));
    const Computation divide =
        local_computation(sums.type().member(), [&](const Symbols& total, const Symbols& count) {
          return map_leaves(total, [&](const Symbol& x) {
            const Symbol divisor = cast(count, x.dtype());
            return no_nan_ ? divide_no_nan(x, divisor) : x / divisor;
          });
        });
    return measured_output(
        federated_zip({{names_.value_state, top["state"]}, {names_.weight_state, bottom["state"]}}),
        federated_map(divide, sums),
        federated_zip({{"mean_value", top["measurements"]},
                       {names_.weight_measurement, bottom["measurements"]}}));
  }

 private:
  AggregationProcess values_;
  AggregationProcess weights_;
  Names names_;
  bool no_nan_;
};

Factory summing(Traced (*add)(const Traced&)) {
  const auto make = [add](const Type& type, const std::optional<Type>&) {
    return make_process(State(stateless_initialize()), type, {}, [&](const Round& round) {
      return measured_output(round.state, add(round.value), nothing_at_server());
    });
  };
  return {.make = make, .is_plain = true};
}

}  // namespace

AggregationProcess Factory::create(const Type& value, const std::optional<Type>& weight) const {
  if (weighted != weight.has_value()) {
    throw TypeError("this aggregator is {}, but it was given {} weight type",
                    weighted ? "weighted" : "unweighted", weighted ? "no" : "a");
  }
  if (!value.is_tensors()) throw TypeError("an aggregator takes unplaced tensors, not {}", value);
  AggregationProcess process = make(value, weight);
  internal::check_noise_covers(process);
  return process;
}

Factory sum() { return summing(internal::exact_sum); }

Factory flag_sum() { return summing(federated_sum); }

Factory mean(const MeanOptions& options) {
  check_unweighted(options.value_sum, "a mean's sum of values");
  check_unweighted(options.weight_sum, "a mean's sum of weights");
  const auto make = [options](const Type& type, const std::optional<Type>& weight_type) {
    internal::check_floating(type, "a mean's value");
    internal::check_weight(*weight_type);
    const Quotient quotient(options.value_sum.create(type), options.weight_sum.create(*weight_type),
                            {"value_sum_process", "weight_sum_process", "mean_weight"},
                            options.no_nan_division);
    const Computation weigh = local_computation(
        Type::tuple({type, *weight_type}), [&](const Symbols& value, const Symbol& weight) {
          const std::optional<double>& most = options.largest_weight;
          return leafwise::scale(value, most ? minimum(weight, *most) : weight);
        });
    return make_process(quotient.state(), type, weight_type, [&](const Round& round) {
      const Traced weighted = federated_map(weigh, Traced::tuple({round.value, *round.weight}));
      return quotient.next(round.state, weighted, *round.weight);
    });
  };
  return {.make = make,
          .weighted = true,
          .is_private = options.value_sum.is_private,
          .is_plain = options.value_sum.is_plain && options.weight_sum.is_plain};
}

Factory unweighted_mean(const Factory& value_sum, const Factory& count_sum) {
  check_unweighted(value_sum, "a mean's sum of values");
  check_unweighted(count_sum, "a mean's count");
  const auto make = [=](const Type& type, const std::optional<Type>&) {
    internal::check_floating(type, "a mean's value");
    const Quotient quotient(value_sum.create(type), count_sum.create(DType::kInt32),
                            kUnweightedNames, false);
    return make_process(quotient.state(), type, {}, [&](const Round& round) {
      return quotient.next(round.state, round.value, federated_value(int32_t{1}, kClients));
    });
  };
  return {.make = make, .is_private = value_sum.is_private};
}

Factory mean_of_counted() {
  const auto make = [](const Type& type, const std::optional<Type>& weight_type) {
    internal::check_floating(type, "a mean's value");
    internal::check_weight(*weight_type);
    const Quotient quotient(sum().create(type), sum().create(DType::kFloat32), kUnweightedNames,
                            false);
    return make_process(quotient.state(), type, weight_type, [&](const Round& round) {
      const Traced counted = internal::map_local(
          {round.value, *round.weight}, [](const Symbols& value, const Symbol& weight) {
            return Symbols::tuple(
                {leafwise::zero_unless(weight > 0, value), cast(weight > 0, DType::kFloat32)});
          });
      return quotient.next(round.state, counted[0], counted[1]);
    });
  };
  return {.make = make, .weighted = true};
}

Factory as_weighted(const Factory& unweighted) {
  check_unweighted(unweighted, "the argument of as_weighted");
  const auto make = [=](const Type& type, const std::optional<Type>& weight_type) {
    const AggregationProcess inner = unweighted.create(type);
    return make_process(inner, type, weight_type,
                        [&](const Round& round) { return inner.next(round.state, round.value); });
  };
  return {.make = make, .weighted = true, .is_private = unweighted.is_private};
}

Factory without_weights(const Factory& weighted) {
  if (!weighted.weighted)
    throw TypeError("the argument of without_weights must be a weighted aggregator");
  const auto make = [=](const Type& type, const std::optional<Type>&) {
    const AggregationProcess inner = weighted.create(type, DType::kFloat32);
    return make_process(inner, type, {}, [&](const Round& round) {
      return inner.next(round.state, round.value, federated_value(1.0F, kClients));
    });
  };
  return {.make = make, .is_private = weighted.is_private};
}

AggregatorDef mean_def() {
  return {.declaration = {"mean", "The weighted mean"},
          .make = [](const declared::Values&, const Factory&) { return mean(); },
          .around_private = [](const declared::Values&, const Factory& noisy) { return noisy; }};
}

AggregatorDef sum_def() {
  return {.declaration = {"sum", "The sum, without weights. Lower the server's rate to match"},
          .make = [](const declared::Values&, const Factory&) { return as_weighted(sum()); }};
}

}  // namespace hansa::aggregators
