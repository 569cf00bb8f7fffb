#include "hansa/aggregators/transforms.h"

#include <limits>

#include "hansa/aggregators/parts.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::map_local;
using internal::Round;
using internal::State;

Symbols split(const Symbol& vector, const Type& type) {
  std::vector<Symbol> leaves;
  int64_t first = 0;
  for (const Type& leaf : type.leaves()) {
    const int64_t size = leaf.shape().elements();
    leaves.push_back(reshape(slice(vector, {first}, {size}), leaf.shape().to_vector()));
    first += size;
  }
  return Symbols::from_leaves(leaves, type);
}

Symbols to_steps(const Symbols& value, const Symbol& step) {
  using Limits = std::numeric_limits<int32_t>;
  return map_leaves(value, [&](const Symbol& x) {
    const Symbol steps =
        round(cast(internal::nan_to_zero(x), DType::kFloat64) / cast(step, DType::kFloat64));
    return cast(minimum(maximum(steps, Limits::min()), Limits::max()), DType::kInt32);
  });
}

}  // namespace

Factory concatenated(const Factory& inner_factory) {
  return internal::around(inner_factory, [=](const Type& type, const std::optional<Type>& weight) {
    internal::check_one_dtype(type, "the value to concatenate");
    internal::check_dtypes(type, is_real, "integer or floating-point", "the value to concatenate");
    internal::check_static(type, "the value to concatenate");
    const Computation join = local_computation(type, [](const Symbols& value) {
      return concat(map_leaves(value, internal::flattened).leaves());
    });
    const AggregationProcess inner = inner_factory.create(join.type().result(), weight);
    return internal::make_process(inner, type, weight, [&](const Round& round) {
      const Traced output = round.forward(inner, round.state, federated_map(join, round.value));
      return measured_output(
          output["state"],
          map_local({output["result"]}, [&](const Symbol& all) { return split(all, type); }),
          output["measurements"]);
    });
  });
}

Factory discretized(double step, const Factory& inner_factory) {
  internal::check_positive(step, "the step");
  return internal::around(inner_factory, [=](const Type& type, const std::optional<Type>& weight) {
    internal::check_floating(type, "the value to discretize");
    const Computation encode = local_computation(Type::tuple({type, DType::kFloat32}), to_steps);
    const AggregationProcess inner = inner_factory.create(encode.type().result(), weight);
    const State step_size(
        federated_computation([&] { return federated_value(static_cast<float>(step), kServer); }));

    const auto decode = [&](const Symbols& steps, const Symbol& size) {
      return internal::cast_leaves(map_leaves(steps,
                                              [&](const Symbol& x) {
                                                return cast(x, DType::kFloat64) *
                                                       cast(size, DType::kFloat64);
                                              }),
                                   type);
    };
    const auto next = [&](const Round& round) {
      const Traced size = round.state[0];
      const Traced output = round.forward(
          inner, round.state[1],
          federated_map(encode, Traced::tuple({round.value, federated_broadcast(size)})));
      return measured_output(
          federated_zip({{"step_size", size}, {"inner_agg_process", output["state"]}}),
          map_local({output["result"], size}, decode),
          federated_zip(
              Traced::structure({{"deterministic_discretization", output["measurements"]}})));
    };
    return internal::make_process(
        State::zip({{"step_size", step_size}, {"inner_agg_process", inner}}), type, weight, next);
  });
}

}  // namespace hansa::aggregators
