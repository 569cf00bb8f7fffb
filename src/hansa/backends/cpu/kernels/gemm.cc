#include "hansa/backends/cpu/kernels/gemm.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/kernels/packed_product.h"
#include "hansa/backends/cpu/kernels/transpose.h"

namespace hansa::kernels {
namespace {

enum class Method { kEmpty, kTiles, kTransposedTiles, kDots, kLibrary, kPacked };

// With every side longer than this, oneDNN is faster than the tiles.
constexpr int64_t kThin = 64;
// With every side longer than this, packing pays for itself. So it does for rows of `b` that would
// crowd a few sets of the cache.
constexpr int64_t kMiddling = 256;
constexpr int64_t kCrowdingWidth = 256;
// Below this k, adding up the lanes of each dot product costs more than transposing `b`.
constexpr int64_t kShortestDot = 32;
// Dot products pass over `a` once per four columns, so a tall `a` must have few.
constexpr int64_t kMostTallDotColumns = 8;

bool needs_packing(const GemmShape& shape) { return shape.in_bfloat16 || shape.has_narrow_b; }

// A transposed vector has the same layout as a plain one, which leaves a choice of method.
GemmShape simplify(GemmShape shape) {
  if (needs_packing(shape)) return shape;
  if (shape.m == 1) shape.transpose_a = false;
  if (shape.n == 1) shape.transpose_b = !shape.transpose_a && shape.k >= kShortestDot;
  return shape;
}

Method choose(const GemmShape& shape) {
  const int64_t m = shape.m, n = shape.n, k = shape.k;
  if (m == 0 || n == 0 || k == 0) return Method::kEmpty;
  if (needs_packing(shape) || std::min({m, n, k}) > kMiddling) return Method::kPacked;
  if (std::min({m, n, k}) > kThin)
    return !shape.transpose_b && n % kCrowdingWidth == 0 ? Method::kPacked : Method::kLibrary;
  if (!shape.transpose_b) return Method::kTiles;
  if (!shape.transpose_a && k >= kShortestDot && (m <= kThin || n <= kMostTallDotColumns))
    return Method::kDots;
  return Method::kTransposedTiles;
}

void multiply_by_transposed_tiles(GemmShape shape, GemmArgs args, float* scratch) {
  transpose(args.b, shape.n, shape.k, scratch);
  shape.transpose_b = false;
  args.b = scratch;
  gemm_by_tiles(shape, args);
}

/// Whether so many lines of `a` are dead that it pays to leave them out.
bool skips_lines(const GemmShape& shape, const GemmArgs& args) {
  const int64_t lines = shape.transpose_a ? shape.k : shape.m;
  return args.live != nullptr && 8 * std::count(args.live, args.live + lines, false) > lines;
}

void multiply_by_packing(const GemmShape& shape, GemmArgs args) {
  const size_t m = shape.m, n = shape.n, k = shape.k;
  if (shape.transpose_a && shape.transpose_b) args.live = nullptr;
  multiply_packed({.m = m,
                   .n = n,
                   .k = k,
                   .a = {args.a, shape.transpose_a ? m : k, shape.transpose_a},
                   .b = {args.b, shape.transpose_b ? k : n, shape.transpose_b, shape.has_narrow_b},
                   .args = args,
                   .out_stride = n,
                   .in_bfloat16 = shape.in_bfloat16});
}

}  // namespace

struct Gemm::Strategy {
  explicit Strategy(const GemmShape& given) : shape(simplify(given)), method(choose(shape)) {}

  GemmShape shape;
  Method method;
};

Gemm::Gemm(const GemmShape& shape) : strategy_(std::make_shared<Strategy>(shape)) {}

size_t Gemm::scratch_bytes() const {
  const auto& [shape, method] = *strategy_;
  if (method == Method::kTransposedTiles) return shape.k * shape.n * sizeof(float);
  if (method == Method::kDots || method == Method::kEmpty) return shape.m * shape.n * sizeof(float);
  return 0;
}

void Gemm::run(const GemmArgs& args, void* scratch) const {
  const auto& [shape, method] = *strategy_;
  if (multiply_if_sparse(shape, args)) return;
  float* const spare = static_cast<float*>(scratch);
  // The bare product goes straight to `out` unless that would overwrite the addend.
  float* const product = args.addend == args.out ? spare : args.out;
  switch (method) {
    case Method::kEmpty:
      std::fill_n(product, shape.m * shape.n, 0.0f);
      return finish_gemm(shape, product, args);
    case Method::kTiles:
      return gemm_by_tiles(shape, args);
    case Method::kTransposedTiles:
      return multiply_by_transposed_tiles(shape, args, spare);
    case Method::kDots:
      gemm_by_dots(shape, args.a, args.b, product);
      return finish_gemm(shape, product, args);
    case Method::kLibrary:
      return skips_lines(shape, args) ? multiply_by_packing(shape, args)
                                      : gemm_by_library(shape, args);
    case Method::kPacked:
      return multiply_by_packing(shape, args);
  }
}

}  // namespace hansa::kernels
