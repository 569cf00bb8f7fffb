#include "hansa/learning/constants.h"

#include <algorithm>
#include <numeric>

#include "hansa/ops/strided.h"

namespace hansa::learning {

Tensor Constant::shown() const {
  if (layout.is_plain()) return laid;
  using namespace hansa::internal;
  Strides strides(layout.order.size());
  int64_t stride = 1;
  for (auto run = layout.order.rbegin(); run != layout.order.rend(); ++run) {
    strides[*run] = stride;
    stride *= layout.runs[*run];
  }
  Tensor own(laid.dtype(), Shape(layout.runs));
  strided_copy(StridedWalk(own.shape(), {strides}), laid, 0, own);
  return own.reshaped(shape);
}

void check_layout(const Layout& layout, const Shape& shape) {
  if (layout.is_plain()) return;
  std::vector<int32_t> runs(layout.runs.size());
  std::iota(runs.begin(), runs.end(), 0);
  const auto fits = [&](const Shape& other) {
    return other.is_static() && other.elements() == shape.elements();
  };
  if (std::ranges::is_permutation(layout.order, runs) && shape.is_static() &&
      fits(Shape(layout.runs)) && fits(layout.shape)) {
    return;
  }
  throw ValueError("the layout of runs [{}] in the order [{}] does not fit the shape {}",
                   join(layout.runs), join(layout.order), shape);
}

void check_constants(const Constants& constants, const std::set<std::string>& weights) {
  const auto is_first_name = [&](const std::string& name) {
    return weights.contains(name) || constants.tensors.contains(name);
  };
  for (const auto& [name, constant] : constants.tensors) {
    const Layout& layout = constant.layout;
    check_layout(layout, constant.shape);
    if (constant.laid.shape() != (layout.is_plain() ? constant.shape : layout.shape))
      throw ValueError("the constant {:?} does not have the shape of its layout", name);
    if (name.empty() || weights.contains(name))
      throw ValueError("the constant {:?} needs a name of its own", name);
  }
  for (const auto& [alias, name] : constants.aliases) {
    if (alias.empty() || is_first_name(alias) || !is_first_name(name))
      throw ValueError("{:?} cannot be a further name of {:?}", alias, name);
  }
}

}  // namespace hansa::learning
