#include "hansa/sites/site_noise.h"

#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"
#include "hansa/privacy/noise.h"
#include "hansa/runtime/runtime.h"

namespace hansa::sites {

std::vector<Tensor> clipped_and_noised(const std::vector<Tensor>& values,
                                       const NoiseSettings& noise) {
  if (values.empty()) return values;
  const Value all = Value::tuple({values.begin(), values.end()});
  const Type type = type_of(all);
  const Computation release = local_computation(type, [&](const Symbols& whole) {
    const Symbol norm = leafwise::norm(whole);
    const Symbols clipped = leafwise::zero_unless(
        is_finite(norm), leafwise::clip_by_norm(whole, scalar_like(norm, noise.clip_norm)));
    const Symbol stddev = scalar_like(norm, noise.clip_norm * noise.multiplier);
    return map_leaves(clipped,
                      [&](const Symbol& x) { return privacy::add_noise(x, stddev, std::nullopt); });
  });
  Runtime runtime({.threads = 1, .engine = {.kind = EngineKind::kNative}});
  return flatten(runtime.run(release, all), type);
}

}  // namespace hansa::sites
