#include "hansa/aggregators/sampling.h"

#include <limits>

#include "hansa/aggregators/parts.h"
#include "hansa/base/limits.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

// A reservoir is `<draws,samples>`, with a row of each for every slot. An empty slot's draw is -1.

void check_size(int64_t size) {
  if (size < 1 || size > limits::kClients)
    throw ValueError("a sample's size must be from 1 to {}, got {}", limits::kClients, size);
}

Symbols empty_reservoir(const GraphBuilder& graph, const Type& type, int64_t size) {
  std::vector<Symbol> slots;
  for (const Type& leaf : type.leaves())
    slots.push_back(zeros(graph, {leaf.dtype(), Shape{size}.concat(leaf.shape())}));
  return Symbols::tuple(
      {zeros(graph, {DType::kInt32, {size}}) - 1, Symbols::from_leaves(slots, type)});
}

/// Only one row is written, and in place.
Symbols offer(const Symbols& reservoir, const Symbols& entry) {
  const Symbols& value = entry[0];
  const Symbol draws = reservoir[0];
  const GraphBuilder& graph = draws.graph();
  const Symbol draw =
      graph.apply("RandomUniformInt", {shape_constant(graph, {}), scalar_like(draws, 0),
                                       scalar_like(draws, std::numeric_limits<int32_t>::max())});
  const Symbol slot =
      graph.apply("ArgMin", {draws, scalar_like(draws, 0)}, {{"output_type", DType::kInt32}});
  const Symbol wins = logical_and(draw > gather(draws, slot), logical_not(entry[1].symbol()));
  return map_leaves(
      reservoir, Symbols::tuple({draw, value}), [&](const Symbol& rows, const Symbol& x) {
        return graph.apply(
            "TensorScatterUpdate",
            {rows, reshape(slot, {1, 1}), expand_dims(where(wins, x, gather(rows, slot)), 0)});
      });
}

Symbols best_of(const Symbols& reservoir, const Symbol& count) {
  const Symbol rows = top_k(reservoir[0], count).indices;
  return map_leaves(reservoir, [&](const Symbol& x) { return gather(x, rows); });
}

Traced sample(const Traced& value, int64_t size, bool with_metadata,
              const std::optional<Traced>& left_out = {}) {
  const Type& type = value.type().member();
  if (!type.is_tensors()) throw TypeError("a sample is of tensors, not of {}", type);
  internal::check_static(type, "the value to sample");
  const Computation empty = local_computation(
      [&](const GraphBuilder& graph) { return empty_reservoir(graph, type, size); });
  const Type& reservoir = empty.type().result();
  const auto merge = [&](const Symbols& a, const Symbols& b) {
    return best_of(map_leaves(a, b,
                              [](const Symbol& x, const Symbol& y) {
                                return concat({x, y});
                              }),
                   scalar_like(a[0], static_cast<double>(size)));
  };
  const auto report = [&](const Symbols& whole) {
    const Symbol draws = whole[0];
    const Symbols taken = best_of(whole, reduce_sum(cast(draws >= 0, DType::kInt32)));
    if (!with_metadata) return taken[1];
    return Symbols{{"random_seed", draws.graph().constant(Tensor::vector<int64_t>({-1, -1}))},
                   {"random_values", taken[0]},
                   {"samples", taken[1]}};
  };
  const Traced entries = federated_zip(Traced::tuple(
      {value, left_out ? *left_out : federated_value(Value(Tensor::scalar(false)), kClients)}));
  return federated_aggregate(
      entries, empty(),
      local_computation(Type::tuple({reservoir, Type::tuple({type, DType::kBool})}), offer),
      local_computation(Type::tuple({reservoir, reservoir}), merge),
      local_computation(reservoir, report));
}

Symbols flag_non_finite(const Symbols& value) {
  return map_leaves(value, [](const Symbol& x) {
    return cast(logical_not(leafwise::all_finite(x.graph(), x)), DType::kInt64);
  });
}

}  // namespace

Traced federated_sample(const Traced& value, int64_t size, const std::optional<Traced>& left_out) {
  check_size(size);
  if (!value.type().is_at(kClients))
    throw TypeError("federated_sample: expected a value at CLIENTS, got {}", value.type());
  return sample(value, size, false, left_out);
}

Factory reservoir_sampling(int64_t size, bool with_metadata) {
  check_size(size);
  return {[=](const Type& type, const std::optional<Type>&) {
    const auto next = [&](const internal::Round& round) {
      const Traced result = sample(round.value, size, with_metadata);
      return measured_output(round.state, result,
                             federated_sum(internal::map_local({round.value}, flag_non_finite)));
    };
    return internal::make_process(internal::State(stateless_initialize()), type, {}, next);
  }};
}

}  // namespace hansa::aggregators
