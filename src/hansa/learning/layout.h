// The order in which the kernels would like to read a weight, where that is not its user's.
#pragma once

#include <cstdint>
#include <vector>

#include "hansa/graph/builder.h"

namespace hansa::learning {

/// It is `weight.reshape(runs).transpose(order).reshape(shape)`.
struct Layout {
  bool is_plain() const { return order.empty(); }
  bool operator==(const Layout&) const = default;

  std::vector<int64_t> runs;
  std::vector<int32_t> order;
  Shape shape;
};

// Each undoes the other, and an engine drops the pair.

Symbol laid_out(const Symbol& weight, const Layout& layout);
/// `shape` is the weight's own.
Symbol as_shown(const Symbol& laid, const Layout& layout, const Shape& shape);

}  // namespace hansa::learning
