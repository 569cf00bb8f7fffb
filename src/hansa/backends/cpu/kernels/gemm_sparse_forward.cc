#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_sparse_forward.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A block of `b` this large stays in the first-level cache while the rows of `a` go by.
constexpr size_t kDepth = kLanes < 16 ? 64 : 32;
constexpr size_t kCrowdingWidth = 128;
// Rows that are read no more often than this do not repay a copy.
constexpr int kFewUses = 6;

/// Some terms of the sums, and some rows and columns of the result.
struct Block {
  const Nonzeros& nonzeros;
  Range rows;
  size_t first_term;
  /// A bit for each of its terms, and for each that some row takes.
  uint64_t all;
  uint64_t used;
  bool copies;
  size_t last_lanes;
  /// Its pointers are to the block's first term and column.
  GemmArgs args;
};

template <size_t kVectors, bool kCopies>
HWY_INLINE bool are_finite(const float* b, size_t n, uint64_t terms, const Part& last,
                           float* copy) {
  FiniteCheck check;
  while (terms != 0) {
    const size_t term = take_bit(terms);
    const float* from = b + term * n;
    float* to = copy + term * kVectors * kLanes;
    HANSA_UNROLL
    for (size_t v = 0; v + 1 < kVectors; ++v) {
      const Vector value = load(from + v * kLanes);
      check.see(value);
      if (kCopies) store(value, to + v * kLanes);
    }
    const Vector value = last.load(from + (kVectors - 1) * kLanes);
    check.see(value);
    if (kCopies) store(value, to + (kVectors - 1) * kLanes);
  }
  return check.holds();
}

template <size_t kVectors>
HWY_FLATTEN void multiply_block(const GemmShape& shape, const Block block) {
  const size_t n = shape.n, k = shape.k;
  const GemmArgs& args = block.args;
  const Part last(block.last_lanes);
  HWY_ALIGN float copy[kDepth * kVectors * kLanes];
  const uint64_t copied = block.copies ? block.used : 0;
  const bool skips = are_finite<kVectors, false>(args.b, n, block.all & ~copied, last, copy) &&
                     are_finite<kVectors, true>(args.b, n, copied, last, copy);
  const float* b = skips && block.copies ? copy : args.b;
  const size_t stride = skips && block.copies ? kVectors * kLanes : n;
  for (size_t row = block.rows.first; row < block.rows.first + block.rows.count; ++row) {
    const uint64_t terms = skips ? block.nonzeros.bits(row, block.first_term, kDepth) : block.all;
    Vector sums[kVectors];
    sum_terms(sums, terms, args.a + row * k, 1, b, stride, last);
    finish_row(sums, args.alpha, args.addend ? args.addend + row * n : nullptr, last);
    store_row(sums, args.out + row * n, last);
  }
}

template <size_t... kIndex>
constexpr auto make_blocks(std::index_sequence<kIndex...>) {
  return std::array{multiply_block<kIndex + 1>...};
}

void multiply_part(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros,
                   Range rows, Range columns) {
  static constexpr auto kBlocks = make_blocks(std::make_index_sequence<kMostSums>());
  const size_t n = shape.n, k = shape.k, end = columns.first + columns.count;
  const EvenSplit vectors(hwy::DivCeil(columns.count, kLanes), kMostSums);
  for (size_t term = 0; term < k; term += kDepth) {
    const uint64_t all = first_bits(std::min(kDepth, k - term));
    uint64_t used = 0;
    int uses = 0;
    for (size_t row = rows.first; row < rows.first + rows.count; ++row) {
      used |= nonzeros.bits(row, term, kDepth);
      uses += __builtin_popcountll(nonzeros.bits(row, term, kDepth));
    }
    // A copy is aligned, and does not crowd a few sets of the cache as rows of some widths do.
    const bool copies = n % kCrowdingWidth == 0 || uses > kFewUses * __builtin_popcountll(used);
    const float* addend = term == 0 ? args.addend : args.out;
    for (size_t i = 0, at = columns.first; i < vectors.parts(); at += vectors.size(i++) * kLanes) {
      const size_t last_lanes = std::min(kLanes, end - at - (vectors.size(i) - 1) * kLanes);
      const GemmArgs corner{args.a + term, args.b + term * n + at, args.out + at, args.alpha,
                            addend ? addend + at : nullptr};
      kBlocks[vectors.size(i) - 1](shape,
                                   {nonzeros, rows, term, all, used, copies, last_lanes, corner});
    }
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(multiply_part);

void forward_by_nonzeros(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros) {
  // The results of a band stay in the second-level cache from one block to the next.
  constexpr size_t kBandRows = 128, kLineFloats = 16, kFewestColumns = 64;
  const size_t m = shape.m, n = shape.n, k = shape.k;
  const auto multiply = [&](Range rows, Range columns) {
    const EvenSplit bands(rows.count, kBandRows);
    for (size_t i = 0, row = rows.first; i < bands.parts(); row += bands.size(i++))
      HWY_DYNAMIC_DISPATCH(multiply_part)(shape, args, nonzeros, {row, bands.size(i)}, columns);
  };
  if (m > kBandRows) {
    share(m, std::max(fewest_shared(n * k), kBandRows / 2), 1, [&](size_t first, size_t count) {
      multiply({first, count}, {0, n});
    });
  } else {
    share(n, std::max(fewest_shared(m * k), kFewestColumns), kLineFloats,
          [&](size_t first, size_t count) {
            multiply({0, m}, {first, count});
          });
  }
  finish_gemm(shape, args.out, {.out = args.out, .bias = args.bias, .activation = args.activation});
}

}  // namespace hansa::kernels
#endif
