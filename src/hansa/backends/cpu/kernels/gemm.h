// Single-precision matrix products on dense row-major matrices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "hansa/backends/cpu/kernels/activation.h"

namespace hansa::kernels {

/// `out` is m x n. `a` is m x k, or k x m if transposed; `b` is k x n, or n x k if transposed.
struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  /// Whether the operands are rounded to bfloat16 before they are multiplied. Sums stay float32.
  bool in_bfloat16 = false;
  /// Whether `b` points to bfloat16.
  bool has_narrow_b = false;
};

/// out = activation(alpha * a * b + addend + bias)
struct GemmArgs {
  const float* a = nullptr;
  const float* b = nullptr;
  float* out = nullptr;
  float alpha = 1;
  /// m x n, or null. It may be `out` itself, which makes an SGD step one call.
  const float* addend = nullptr;
  /// n values added to each row, or null.
  const float* bias = nullptr;
  Activation activation = Activation::kNone;
  /// Null, or a flag for each line of `a` as it is stored. The others may be taken for zeros.
  const bool* live = nullptr;
};

/// A product prepared for one shape. Any size may be zero. Threads may share one.
class Gemm {
 public:
  explicit Gemm(const GemmShape& shape);

  size_t scratch_bytes() const;
  /// `scratch` holds `scratch_bytes()` bytes, aligned to 64.
  void run(const GemmArgs& args, void* scratch) const;

 private:
  struct Strategy;
  std::shared_ptr<const Strategy> strategy_;
};

}  // namespace hansa::kernels
