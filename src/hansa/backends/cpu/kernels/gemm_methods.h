// The ways to compute a product, among which `Gemm` chooses. Each needs positive sizes.
#pragma once

#include <cstddef>

#include "hansa/backends/cpu/kernels/gemm.h"

namespace hansa::kernels {

/// Some rows, or some columns, of the result.
struct Range {
  size_t first = 0;
  size_t count = 0;
};

/// The fewest lines of the result, each of so many multiplications, that repay another thread.
constexpr size_t fewest_shared(size_t products_per_line) { return 1 + 400'000 / products_per_line; }

/// Works in register tiles, on the operands where they lie. `b` is not transposed. Idle threads
/// take part, which changes no bit: every kernel here sums a result's terms in the same order.
void gemm_by_tiles(const GemmShape& shape, const GemmArgs& args);

/// For a weight update whose rows fill at most half a vector: `a` is transposed, `b` is not, k is
/// small, and there is no bias or activation. It treats `out` as one flat array, so no lane idles.
/// It computes the first rows and returns how many, which is none if the shape does not suit it.
size_t update_by_shuffles(const GemmShape& shape, const GemmArgs& args);

/// Two kernels for a small batch, in tiles two vectors wide. They leave out the inputs that are
/// zero in the whole batch, unless a value of `b` is not finite. `b` is not transposed.
/// @{
/// Nor is `a`, and m is the batch.
void forward_by_live_inputs(const GemmShape& shape, const GemmArgs& args);
/// `a` is, k is the batch, and there is no bias or activation. It computes only `rows`.
void update_by_live_inputs(const GemmShape& shape, const GemmArgs& args, Range rows);
/// @}

/// By oneDNN. Idle threads take part, which changes no bit.
void gemm_by_library(const GemmShape& shape, const GemmArgs& args);

/// Stores the dot products of the rows of `a` (m x k) and of `b` (n x k) in `product`.
void gemm_by_dots(const GemmShape& shape, const float* a, const float* b, float* product);

/// out = activation(alpha * product + addend + bias). `product` may be `out`.
void finish_gemm(const GemmShape& shape, const float* product, const GemmArgs& args);

struct FinishedRows {
  const float* product = nullptr;
  size_t count = 0;
  size_t columns = 0;
  size_t stride = 0;
  size_t out_stride = 0;
  /// The rows of `out` and of the addend that they belong to. The first ones, if null.
  const size_t* places = nullptr;
};

/// The same for a block of a larger result.
void finish_gemm(const FinishedRows& rows, const GemmArgs& args);

}  // namespace hansa::kernels
