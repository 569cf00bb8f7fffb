#include "hansa/privacy/noise.h"

#include "hansa/ops/math.h"

namespace hansa::privacy {

Symbol add_noise(const Symbol& x, const Symbol& stddev, std::optional<uint64_t> seed,
                 const Symbol& label) {
  const GraphBuilder& graph = x.graph();
  return graph.apply(
      "HansaAddNoise",
      {x, cast(stddev, x.dtype()), label.is_valid() ? label : zeros(graph, {DType::kInt64, {0}})},
      {{"replay", seed.has_value()}, {"seed", static_cast<int64_t>(seed.value_or(0))}});
}

}  // namespace hansa::privacy
