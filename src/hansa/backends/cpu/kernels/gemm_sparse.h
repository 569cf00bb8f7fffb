// Products that take only the terms whose factor in `a` is not zero, as most pixels, counts and
// outputs of a ReLU are. Beside a value of `b` that is not finite they take every term.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "hansa/backends/cpu/kernels/gemm.h"
#include "hansa/backends/cpu/kernels/workspace.h"

namespace hansa::kernels {

/// A bit for each element of a product's `a`: whether it is not zero.
class Nonzeros {
 public:
  static constexpr size_t kWordBits = 32;

  Nonzeros(const GemmShape& shape, const float* a);

  /// The share of the bits that are set.
  double density() const;
  /// Those of a row of the result, for `count` terms from `first` on, or for all that are left. It
  /// starts at a word, and takes one or two.
  uint64_t bits(size_t row, size_t first, size_t count) const {
    const uint32_t* low = words(first / kWordBits) + row;
    const bool takes_two = count > kWordBits && first + kWordBits < static_cast<size_t>(shape_.k);
    return takes_two ? uint64_t{low[stride_]} << kWordBits | *low : *low;
  }

 private:
  const uint32_t* words(size_t index) const {
    return reinterpret_cast<const uint32_t*>(memory_.data()) + index * stride_;
  }

  GemmShape shape_;
  size_t stride_;
  Workspace memory_;
};

/// What else a dense layer does in the pass over its weights that takes their gradient, `a` being
/// its input and `b` its output's gradient.
struct WeightPass {
  static constexpr int64_t kLargestBatch = 64;

  /// If set, `input_gradient` gets `b` times the transpose of these m x n values wherever `a` is
  /// not zero, and any value elsewhere. They may be the addend, or be overwritten by `take`.
  const float* weights = nullptr;
  float* input_gradient = nullptr;
  /// If set, it takes the result in place of `out`, a piece at a time and on any thread: `count`
  /// adjacent elements, from number `first` on.
  std::function<void(size_t first, size_t count, float* values)> take;
};

/// Whether `b` is float32 and not transposed, no size is zero, and the rows are wide enough.
bool suits_nonzeros(const GemmShape& shape);

/// Whether the first line of `a` has hardly any zeros, which spares the search of the others.
bool looks_dense(const GemmShape& shape, const float* a);

/// For a shape that suits them. Idle threads take part, which changes no bit.
/// @{
/// `a` is not transposed, and `alpha` is finite.
void forward_by_nonzeros(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros);
/// `a` is, and k is at most the largest batch. There is no bias or activation, and `alpha` is one
/// unless there is an addend.
void update_by_nonzeros(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros,
                        const WeightPass& pass = {});
/// @}

/// Takes the product by one of those, if it suits one and `a` has enough zeros. Else gives false.
bool multiply_if_sparse(const GemmShape& shape, const GemmArgs& args);

/// The density above which the dense products are faster than `update_by_nonzeros`.
double densest_update(const GemmShape& shape, bool with_input_gradient);

}  // namespace hansa::kernels
