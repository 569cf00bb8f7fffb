#include "hansa/analytics/parts.h"

#include "hansa/privacy/limits.h"
#include "hansa/privacy/noise.h"

namespace hansa::analytics::internal {

void check_count(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value < least) throw ValueError("{} must be at least {}, got {}", name, least, value);
  if (value > most) throw LimitError("{} must be at most {}, got {}", name, most, value);
}

void check_contribution(const Contribution& contribution) {
  const double multiplier = contribution.noise_multiplier;
  if (!(multiplier >= 0 && multiplier <= limits::kNoiseMultiplier)) {
    throw ValueError("noise_multiplier must be from 0 to {:g}, got {}", limits::kNoiseMultiplier,
                     multiplier);
  }
  if (contribution.max_per_client) {
    check_count("max_per_client", *contribution.max_per_client, 1, INT32_MAX);
  } else if (multiplier > 0) {
    throw ValueError("no noise can hide a client who may add any amount; set max_per_client");
  }
}

Type batches_of(DType dtype) { return Type::sequence(Type::tensor(dtype, {kUnknown})); }

Symbol collect(const Symbols& sequence, std::optional<int64_t> most) {
  return sequence.symbol().graph().apply(
      "HansaCollect", {sequence.symbol()},
      {{"T", sequence.type().element().dtype()}, {"most", most.value_or(-1)}});
}

Counted top_strings(const Symbol& strings, std::optional<int64_t> most,
                    std::optional<int64_t> max_bytes) {
  const GraphBuilder& graph = strings.graph();
  const BuiltNode& node =
      graph.add("HansaTopStrings", {strings},
                {{"most", most.value_or(-1)}, {"max_bytes", max_bytes.value_or(-1)}});
  return {graph.output(node, 0), graph.output(node, 1)};
}

Symbol positions_of(const Symbol& mask) {
  return reshape(mask.graph().apply("Where", {mask}), {-1});
}

Symbol tally(const Symbol& indices, int64_t size) {
  return indices.graph().apply("UnsortedSegmentSum",
                               {ones_like(cast(indices, DType::kInt64)), indices,
                                indices.graph().constant(Tensor::scalar(size))});
}

Symbol noisy(const Symbol& counts, const Contribution& contribution, double sensitivity) {
  const Symbol exact = cast(counts, DType::kFloat64);
  const double stddev = contribution.noise_multiplier * sensitivity;
  return stddev == 0 ? exact
                     : privacy::add_noise(exact, scalar_like(exact, stddev), contribution.seed);
}

Computation one_round(const Type& data, const std::function<Symbols(const Symbols&)>& at_client,
                      const std::function<Traced(const Traced&)>& sum,
                      const std::function<Symbols(const Symbols&)>& at_server) {
  return federated_computation(at_clients(data), [&](const Traced& clients) {
    const Traced total = sum(federated_map(local_computation(data, at_client), clients));
    return federated_map(local_computation(total.type().member(), at_server), total);
  });
}

}  // namespace hansa::analytics::internal
