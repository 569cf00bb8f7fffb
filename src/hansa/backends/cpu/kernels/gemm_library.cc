#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <new>

#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/one_thread.h"
#include "hansa/base/error.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {

void gemm_by_library(const GemmShape& shape, const GemmArgs& args) {
  // Threads share a product in bands of at least this, each of which packs one operand anew.
  constexpr int64_t kBand = 384;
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

}  // namespace hansa::kernels
