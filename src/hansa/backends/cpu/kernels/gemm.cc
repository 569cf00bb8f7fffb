#include "hansa/backends/cpu/kernels/gemm.h"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <new>

#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/one_thread.h"
#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/base/error.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

enum class Method { kEmpty, kTiles, kTransposedTiles, kDots, kLibrary };

// With every side longer than this, oneDNN's packing pays for itself.
constexpr int64_t kThin = 64;
// Threads share such a product in bands of at least this, each of which packs one operand anew.
constexpr int64_t kBand = 384;
// Below this k, adding up the lanes of each dot product costs more than transposing `b`.
constexpr int64_t kShortestDot = 32;
// Dot products pass over `a` once per four columns, so a tall `a` must have few.
constexpr int64_t kMostTallDotColumns = 8;

// A transposed vector has the same layout as a plain one, which leaves a choice of method.
GemmShape simplify(GemmShape shape) {
  if (shape.m == 1) shape.transpose_a = false;
  if (shape.n == 1) shape.transpose_b = !shape.transpose_a && shape.k >= kShortestDot;
  return shape;
}

Method choose(const GemmShape& shape) {
  const auto [m, n, k, transpose_a, transpose_b] = shape;
  if (m == 0 || n == 0 || k == 0) return Method::kEmpty;
  if (std::min({m, n, k}) > kThin) return Method::kLibrary;
  if (!transpose_b) return Method::kTiles;
  if (!transpose_a && k >= kShortestDot && (m <= kThin || n <= kMostTallDotColumns))
    return Method::kDots;
  return Method::kTransposedTiles;
}

void multiply_by_transposed_tiles(GemmShape shape, GemmArgs args, float* scratch) {
  transpose(args.b, shape.n, shape.k, scratch);
  shape.transpose_b = false;
  args.b = scratch;
  gemm_by_tiles(shape, args);
}

void multiply_by_library(const GemmShape& shape, const GemmArgs& args) {
  const int64_t m = shape.m, n = shape.n;
  if (args.addend && args.addend != args.out) std::copy_n(args.addend, m * n, args.out);
  // oneDNN's order of sums depends on the sizes, so the bands are the same with any threads.
  const bool by_rows = m > n;
  const int64_t side = by_rows ? m : n;
  const int64_t band = (side / std::max<int64_t>(side / kBand, 1) + 15) / 16 * 16;
  const auto multiply_band = [&](int64_t first) {
    const int64_t size = std::min(band, side - first);
    const int64_t row = by_rows ? first : 0, column = by_rows ? 0 : first;
    const OneThread one_thread;
    const dnnl_status_t status = dnnl_sgemm(
        shape.transpose_a ? 'T' : 'N', shape.transpose_b ? 'T' : 'N', by_rows ? size : shape.m,
        by_rows ? shape.n : size, shape.k, args.alpha,
        args.a + row * (shape.transpose_a ? 1 : shape.k), shape.transpose_a ? shape.m : shape.k,
        args.b + column * (shape.transpose_b ? shape.k : 1), shape.transpose_b ? shape.k : shape.n,
        args.addend ? 1 : 0, args.out + row * shape.n + column, shape.n);
    if (status == dnnl_out_of_memory) throw std::bad_alloc();
    HANSA_CHECK(status == dnnl_success);
  };
  share(side, band, band, [&](size_t first, size_t count) {
    for (size_t at = first; at < first + count; at += band) multiply_band(static_cast<int64_t>(at));
  });
  finish_gemm(shape, args.out, {.out = args.out, .bias = args.bias, .activation = args.activation});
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
      return multiply_by_library(shape, args);
  }
}

}  // namespace hansa::kernels
