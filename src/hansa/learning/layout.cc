#include "hansa/learning/layout.h"

#include "hansa/ops/math.h"

namespace hansa::learning {

Symbol laid_out(const Symbol& weight, const Layout& layout) {
  if (layout.is_plain()) return weight;
  return reshape(transpose(reshape(weight, layout.runs), layout.order), layout.shape.to_vector());
}

Symbol as_shown(const Symbol& laid, const Layout& layout, const Shape& shape) {
  if (layout.is_plain()) return laid;
  std::vector<int64_t> runs;
  std::vector<int32_t> inverse(layout.order.size());
  for (const int32_t run : layout.order) {
    inverse.at(run) = static_cast<int32_t>(runs.size());
    runs.push_back(layout.runs.at(run));
  }
  return reshape(transpose(reshape(laid, runs), inverse), shape.to_vector());
}

}  // namespace hansa::learning
