#include "hansa/ops/rules.h"

#include <utility>

namespace hansa::internal {

void infer_scalar(const OpCall& call) { call.outputs[0].shape = {}; }

std::vector<Symbol> no_gradient(const GradientContext& /*context*/) { return {}; }

Tensor integer_tensor(DType dtype, const Shape& shape, const std::vector<int64_t>& values) {
  if (dtype == DType::kInt64) return Tensor::of(shape, values);
  if (dtype != DType::kInt32) throw TypeError("sizes are int32 or int64, not {}", dtype);
  for (const int64_t value : values) {
    if (!std::in_range<int32_t>(value))
      throw ValueError("the size {} does not fit in an int32", value);
  }
  return Tensor::of(shape, std::vector<int32_t>(values.begin(), values.end()));
}

Shape common_shape(const OpCall& call) {
  Shape shape = Shape::unknown_rank();
  for (const TensorInfo& input : call.inputs) {
    const auto merged = shape.merge(input.shape);
    if (!merged)
      throw ValueError("the inputs have different shapes, {} and {}", shape, input.shape);
    shape = *merged;
  }
  return shape;
}

std::optional<int64_t> scalar_integer(const OpCall& call, size_t input) {
  call.shape_of_rank(input, 0);
  const auto values = call.integers(input);
  return values ? std::optional(values->front()) : std::nullopt;
}

}  // namespace hansa::internal
