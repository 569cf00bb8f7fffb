#include "hansa/runtime/plain_sums.h"

#include "hansa/backends/cpu/kernels/elementwise.h"

namespace hansa::internal {
namespace {

// A larger sum does not notice the call, and the engine lets idle threads take part in it.
constexpr size_t kMostElements = 100'000;

bool only_adds(const compiler::Aggregation& aggregation) {
  const Intrinsic intrinsic = aggregation.intrinsic;
  return aggregation.kind == compiler::Aggregation::Kind::kTree &&
         (intrinsic == Intrinsic::kSum || intrinsic == Intrinsic::kMean ||
          intrinsic == Intrinsic::kWeightedMean);
}

bool can_take(const Tensor& sum, const Tensor& term) {
  const DType dtype = sum.dtype();
  return (dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kInt32 ||
          dtype == DType::kInt64) &&
         sum.size() <= kMostElements && sum.is_unique() && term.is_host() &&
         term.dtype() == dtype && std::ranges::equal(sum.shape().dims(), term.shape().dims());
}

/// Integers are added without their sign, so that they wrap as the engine's do.
template <typename T>
void add(Tensor& sum, const Tensor& term) {
  T* to = static_cast<T*>(sum.mutable_raw());
  const T* from = static_cast<const T*>(term.raw());
  for (size_t i = 0; i < sum.size(); ++i) to[i] += from[i];
}

}  // namespace

bool add_in_place(const compiler::Aggregation& aggregation, std::span<Tensor> left,
                  std::span<Tensor> right) {
  if (!only_adds(aggregation) || !std::ranges::equal(left, right, can_take)) return false;
  static const kernels::BinaryLoop add_floats =
      kernels::binary_loop(kernels::BinaryOp::kAdd, kernels::Operands::kArrays);
  for (size_t index = 0; index < left.size(); ++index) {
    Tensor &sum = left[index], &term = right[index];
    if (sum.dtype() == DType::kFloat32) {
      add_floats(sum.data<float>(), term.data<float>(), sum.mutable_data<float>(), sum.size());
    } else if (sum.dtype() == DType::kFloat64) {
      add<double>(sum, term);
    } else if (sum.dtype() == DType::kInt32) {
      add<uint32_t>(sum, term);
    } else {
      add<uint64_t>(sum, term);
    }
    term.reset();
  }
  return true;
}

}  // namespace hansa::internal
