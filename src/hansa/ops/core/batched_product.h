// Internal. Products of stacks of matrices, of which BatchMatMul and Einsum are made.
#pragma once

#include <optional>

#include "hansa/backends/cpu/kernels/gemm.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {

class BatchedProduct {
 public:
  /// The two stacks' static shapes broadcast, and the result must not be empty. With `conjugate`,
  /// a complex matrix that is transposed is conjugated too.
  BatchedProduct(DType dtype, const kernels::GemmShape& shape, const Shape& a_stack,
                 const Shape& b_stack, bool conjugate);

  size_t scratch_bytes() const { return gemm_ ? gemm_->scratch_bytes() : 0; }
  void run(const void* a, const void* b, void* out, void* scratch) const;

 private:
  using PlainProduct = void (*)(const kernels::GemmShape& shape, bool conjugate, const void* a,
                                const void* b, void* out);

  /// Whether the whole first stack is multiplied as one tall matrix.
  bool folded_;
  bool conjugate_;
  size_t width_;
  kernels::GemmShape shape_;
  StridedWalk walk_;
  std::optional<kernels::Gemm> gemm_;
  PlainProduct plain_ = nullptr;
};

}  // namespace hansa::internal
