#include "hansa/ops/core/batched_product.h"

#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

template <typename T>
void multiply(const kernels::GemmShape& s, bool conjugate, const void* a, const void* b,
              void* out) {
  const auto at = [&](const void* x, bool transposed, int64_t row, int64_t column, int64_t rows,
                      int64_t columns) -> Arithmetic<T> {
    const T value =
        static_cast<const T*>(x)[transposed ? column * rows + row : row * columns + column];
    if constexpr (kIsComplex<T>) return transposed && conjugate ? std::conj(value) : value;
    return value;
  };
  for (int64_t index = 0; index < s.m * s.n; ++index) {
    Arithmetic<T> total{};
    for (int64_t i = 0; i < s.k; ++i) {
      total = kAdd(total, kMultiply(at(a, s.transpose_a, index / s.n, i, s.m, s.k),
                                    at(b, s.transpose_b, i, index % s.n, s.k, s.n)));
    }
    static_cast<T*>(out)[index] = static_cast<T>(total);
  }
}

StridedWalk walk_stacks(const Shape& a, const Shape& b) {
  const Shape both = broadcast_shapes(a, b);
  return {both, {broadcast_strides(a, both), broadcast_strides(b, both)}};
}

}  // namespace

BatchedProduct::BatchedProduct(DType dtype, const kernels::GemmShape& shape, const Shape& a_stack,
                               const Shape& b_stack, bool conjugate)
    : folded_(b_stack.elements() == 1 && !shape.transpose_a),
      conjugate_(conjugate),
      width_(size_of(dtype)),
      shape_(shape),
      walk_(folded_ ? walk_stacks({}, {}) : walk_stacks(a_stack, b_stack)) {
  if (folded_) shape_.m *= a_stack.elements();
  if (dtype == DType::kFloat32) {
    gemm_.emplace(shape_);
  } else {
    plain_ = dispatch(kNumericTypes, dtype, []<typename T>() { return &multiply<T>; });
  }
}

void BatchedProduct::run(const void* a, const void* b, void* out, void* scratch) const {
  const size_t a_bytes = shape_.m * shape_.k * width_;
  const size_t b_bytes = shape_.k * shape_.n * width_;
  const size_t out_bytes = shape_.m * shape_.n * width_;
  walk_.for_each_run([&](size_t position, const StridedWalk::Offsets& offsets) {
    for (size_t i = 0; i < walk_.run_length(); ++i) {
      const void* x =
          static_cast<const char*>(a) + (offsets[0] + i * walk_.run_stride(0)) * a_bytes;
      const void* y =
          static_cast<const char*>(b) + (offsets[1] + i * walk_.run_stride(1)) * b_bytes;
      void* z = static_cast<char*>(out) + (position + i) * out_bytes;
      if (gemm_) {
        gemm_->run(
            {static_cast<const float*>(x), static_cast<const float*>(y), static_cast<float*>(z)},
            scratch);
      } else {
        plain_(shape_, conjugate_, x, y, z);
      }
    }
  });
}

}  // namespace hansa::internal
