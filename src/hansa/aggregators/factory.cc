#include "hansa/aggregators/factory.h"

#include "hansa/language/federated.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

void check_floating(const Type& type, std::string_view what) {
  for (const Type& leaf : type.leaves()) {
    if (!leaf.is_tensor() || !is_floating(leaf.dtype()))
      throw TypeError("a mean's {} must be floating-point tensors, but is {}", what, type);
  }
}

void check_unweighted(const Factory& factory, std::string_view what) {
  if (factory.weighted) throw TypeError("{} must be an unweighted aggregator", what);
}

/// The names of the two sums in the state and in the measurements.
struct Names {
  const char* value_state;
  const char* weight_state;
  const char* weight_measurement;
};

/// What the two means share: a sum of values over a sum of weights.
class Quotient {
 public:
  Quotient(AggregationProcess values, AggregationProcess weights, Names names, bool no_nan)
      : values_(std::move(values)), weights_(std::move(weights)), names_(names), no_nan_(no_nan) {}

  Computation initialize() const {
    return federated_computation(
        [&] { return states(values_.initialize(), weights_.initialize()); });
  }

  Type state_type() const {
    return at_server(Type::structure({{names_.value_state, values_.state_type().member()},
                                      {names_.weight_state, weights_.state_type().member()}}));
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
    return measured_output(states(top["state"], bottom["state"]), federated_map(divide, sums),
                           federated_zip({{"mean_value", top["measurements"]},
                                          {names_.weight_measurement, bottom["measurements"]}}));
  }

 private:
  Traced states(const Traced& of_values, const Traced& of_weights) const {
    return federated_zip({{names_.value_state, of_values}, {names_.weight_state, of_weights}});
  }

  AggregationProcess values_;
  AggregationProcess weights_;
  Names names_;
  bool no_nan_;
};

}  // namespace

AggregationProcess Factory::create(const Type& value, const std::optional<Type>& weight) const {
  if (weighted != weight.has_value()) {
    throw TypeError("this aggregator is {}, but it was given {} weight type",
                    weighted ? "weighted" : "unweighted", weighted ? "no" : "a");
  }
  if (!value.is_tensors()) throw TypeError("an aggregator takes unplaced tensors, not {}", value);
  return make(value, weight);
}

Factory sum() {
  return {[](const Type& type, const std::optional<Type>&) {
    const auto next = [](const Traced& state, const Traced& value) {
      return measured_output(state, federated_sum(value), nothing_at_server());
    };
    return AggregationProcess(
        stateless_initialize(),
        federated_computation({{"state", at_server(Type())}, {"value", at_clients(type)}}, next));
  }};
}

Factory mean(const MeanOptions& options) {
  check_unweighted(options.value_sum, "a mean's sum of values");
  check_unweighted(options.weight_sum, "a mean's sum of weights");
  const auto make = [options](const Type& type, const std::optional<Type>& weight_type) {
    check_floating(type, "value");
    const Quotient quotient(options.value_sum.create(type), options.weight_sum.create(*weight_type),
                            {"value_sum_process", "weight_sum_process", "mean_weight"},
                            options.no_nan_division);
    const Computation weigh = local_computation(
        Type::tuple({type, *weight_type}),
        [](const Symbols& value, const Symbols& weight) { return leafwise::scale(value, weight); });
    const auto next = [&](const Traced& state, const Traced& value, const Traced& weight) {
      return quotient.next(state, federated_map(weigh, Traced::tuple({value, weight})), weight);
    };
    return AggregationProcess(quotient.initialize(),
                              federated_computation({{"state", quotient.state_type()},
                                                     {"value", at_clients(type)},
                                                     {"weight", at_clients(*weight_type)}},
                                                    next));
  };
  return {.make = make, .weighted = true, .is_private = options.value_sum.is_private};
}

Factory unweighted_mean(const Factory& value_sum, const Factory& count_sum) {
  check_unweighted(value_sum, "a mean's sum of values");
  check_unweighted(count_sum, "a mean's count");
  const auto make = [=](const Type& type, const std::optional<Type>&) {
    check_floating(type, "value");
    const Quotient quotient(value_sum.create(type), count_sum.create(DType::kInt32),
                            {"", "", "mean_count"}, false);
    const auto next = [&](const Traced& state, const Traced& value) {
      return quotient.next(state, value, federated_value(int32_t{1}, kClients));
    };
    return AggregationProcess(
        quotient.initialize(),
        federated_computation({{"state", quotient.state_type()}, {"value", at_clients(type)}},
                              next));
  };
  return {.make = make, .is_private = value_sum.is_private};
}

Factory as_weighted(const Factory& unweighted) {
  check_unweighted(unweighted, "the argument of as_weighted");
  const auto make = [=](const Type& type, const std::optional<Type>& weight_type) {
    const AggregationProcess inner = unweighted.create(type);
    const auto next = [&](const Traced& state, const Traced& value, const Traced&) {
      return inner.next(state, value);
    };
    return AggregationProcess(inner.initialize,
                              federated_computation({{"state", inner.state_type()},
                                                     {"value", at_clients(type)},
                                                     {"weight", at_clients(*weight_type)}},
                                                    next));
  };
  return {.make = make, .weighted = true, .is_private = unweighted.is_private};
}

}  // namespace hansa::aggregators
