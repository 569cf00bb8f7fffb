#include "hansa/backends/cpu/kernels/gemm_methods.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_stream.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A strip of `b` this large stays in the first-level cache while the rows go by.
constexpr size_t kStripFloats = 5120;
// Rows are sorted into those that change and those that do not, so many at a time.
constexpr size_t kBandRows = 256;

/// Some columns of the product.
struct Strip {
  const float* a;
  size_t a_stride;
  /// Scaled. For each vector of columns in turn, its `depth` rows.
  const float* b;
  size_t columns;
  size_t depth;
  const float* addend;
  float* out;
  size_t out_stride;
};

// Stores kVectors vectors of sums in each of kRows rows, which start at `at`. The last vector has
// `lanes`. Every load comes before the first store, because a row may be named twice.
template <size_t kRows, size_t kVectors, typename Lanes>
HWY_INLINE void finish(Vector (&sums)[kRows][kVectors], const Strip& strip,
                       const size_t (&at)[kRows], size_t column, Lanes lanes) {
  if (strip.addend) {
    HANSA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      const size_t r = i / kVectors, v = i % kVectors;
      const float* from = strip.addend + at[r] + column + v * kLanes;
      sums[r][v] = hn::Add(sums[r][v], v + 1 == kVectors ? lanes.load(from) : load(from));
    }
  }
  HANSA_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i) {
    const size_t r = i / kVectors, v = i % kVectors;
    float* to = strip.out + at[r] + column + v * kLanes;
    v + 1 == kVectors ? lanes.store(sums[r][v], to) : store(sums[r][v], to);
  }
}

// Adds the `p`-th term to the sums.
template <size_t kRows, size_t kVectors>
HWY_INLINE void add_term(Vector (&sums)[kRows][kVectors], const Vector (&a)[kRows],
                         const Strip& strip, size_t p, size_t column, bool is_first) {
  HANSA_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    const Vector b =
        in_register(load(strip.b + (column / kLanes + v) * kLanes * strip.depth + p * kLanes));
    HANSA_UNROLL
    for (size_t r = 0; r < kRows; ++r)
      sums[r][v] = is_first ? hn::Mul(a[r], b) : hn::MulAdd(a[r], b, sums[r][v]);
  }
}

// Covers the columns with calls of `body(vectors, column, lanes)`, where `vectors` is a constant of
// at most kVectors, and `lanes` are those of the last of them.
template <size_t kVectors, typename Body>
HWY_INLINE void for_each_block(size_t columns, const Body& body, size_t column = 0) {
  constexpr std::integral_constant<size_t, kVectors> kCount;
  for (; column + kVectors * kLanes <= columns; column += kVectors * kLanes)
    body(kCount, column, Whole());
  if (column + (kVectors - 1) * kLanes < columns) {
    body(kCount, column, Part(columns - column - (kVectors - 1) * kLanes));
  } else if constexpr (kVectors > 1) {
    for_each_block<kVectors - 1>(columns, body, column);
  }
}

// With a short sum, two rows' values of `a` stay in registers, beside four sums and a vector of
// `b`.
constexpr size_t kMaxHeldDepth = (kRegisters - 6) / 2;

template <size_t kDepth>
HWY_FLATTEN void update_with_held_factors(Strip strip, const size_t* rows, size_t count) {
  strip.depth = kDepth;
  for (size_t first = 0; first < count; first += 2) {
    const size_t at[] = {rows[first] * strip.out_stride, rows[first + 1] * strip.out_stride};
    Vector a[kDepth][2];
    HANSA_UNROLL
    for (size_t i = 0; i < 2 * kDepth; ++i)
      a[i / 2][i % 2] = splat(strip.a[i / 2 * strip.a_stride + rows[first + i % 2]]);
    for_each_block<2>(strip.columns, [&](auto vectors, size_t column, auto lanes) HWY_ATTR {
      Vector sums[2][vectors()];
      HANSA_UNROLL
      for (size_t p = 0; p < kDepth; ++p) add_term(sums, a[p], strip, p, column, p == 0);
      finish(sums, strip, at, column, lanes);
    });
  }
}

constexpr size_t kTileRows = kRegisters == 32 ? 4 : 3;

HWY_FLATTEN void update_in_tiles(const Strip strip, const size_t* rows, size_t count) {
  for (; count > 0; rows += kTileRows, count -= std::min(count, kTileRows)) {
    size_t at[kTileRows];
    HANSA_UNROLL
    for (size_t r = 0; r < kTileRows; ++r) at[r] = rows[r] * strip.out_stride;
    for_each_block<3>(strip.columns, [&](auto vectors, size_t column, auto lanes) HWY_ATTR {
      Vector sums[kTileRows][vectors()];
      const auto add = [&](size_t p, bool is_first) HWY_ATTR {
        Vector a[kTileRows];
        HANSA_UNROLL
        for (size_t r = 0; r < kTileRows; ++r) a[r] = splat(strip.a[p * strip.a_stride + rows[r]]);
        add_term(sums, a, strip, p, column, is_first);
      };
      add(0, true);
      for (size_t p = 1; p < strip.depth; ++p) add(p, false);
      finish(sums, strip, at, column, lanes);
    });
  }
}

template <size_t... kIndex>
constexpr auto make_kernels(std::index_sequence<kIndex...>) {
  return std::array{update_with_held_factors<kIndex + 1>...};
}

// The kernels take several rows at once, so `rows` needs room to repeat the last one.
void update_rows(const Strip& strip, size_t* rows, size_t count) {
  static constexpr auto kKernels = make_kernels(std::make_index_sequence<kMaxHeldDepth>());
  if (count == 0) return;
  std::fill_n(rows + count, kTileRows, rows[count - 1]);
  (strip.depth <= kMaxHeldDepth ? kKernels[strip.depth - 1] : update_in_tiles)(strip, rows, count);
}

void update_strip(const GemmShape& shape, const GemmArgs& args, Range rows, Range columns) {
  const size_t m = shape.m, n = shape.n, k = shape.k;
  HWY_ALIGN float b[kStripFloats];
  Scaler scaler(args.alpha);
  for (size_t p = 0; p < k; ++p) {
    for_each_vector(columns.count, [&](size_t c, auto lanes) HWY_ATTR {
      store(scaler.scale(lanes.load(args.b + p * n + columns.first + c)), b + c * k + p * kLanes);
    });
  }
  const Strip strip{args.a,
                    m,
                    b,
                    columns.count,
                    k,
                    args.addend ? args.addend + columns.first : nullptr,
                    args.out + columns.first,
                    n};
  const bool skips = scaler.all_finite();
  for (size_t band = rows.first; band < rows.first + rows.count; band += kBandRows) {
    size_t changed[kBandRows + kTileRows];
    size_t count = 0;
    const size_t end = std::min(rows.first + rows.count, band + kBandRows);
    for (size_t first = band; first < end; first += kLanes) {
      const size_t size = std::min(kLanes, end - first);
      const uint32_t all = (1U << size) - 1;
      const uint32_t bits = skips ? nonzero_columns(args.a + first, m, k, Part(size)) : all;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        changed[count] = first + lane;
        count += bits >> lane & 1;
      }
      if (strip.addend == strip.out) continue;
      for (uint32_t rest = all & ~bits; rest != 0; rest &= rest - 1) {
        const size_t at = (first + __builtin_ctz(rest)) * n;
        copy_or_clear(strip.addend ? strip.addend + at : nullptr, strip.out + at, columns.count);
      }
    }
    update_rows(strip, changed, count);
  }
}

void stream_product(const GemmShape& shape, const GemmArgs& args, Range rows) {
  const size_t n = shape.n;
  const EvenSplit strips(hwy::DivCeil(n, kLanes), kStripFloats / kLanes / shape.k);
  for (size_t i = 0, done = 0; i < strips.parts(); done += strips.size(i++) * kLanes)
    update_strip(shape, args, rows, {done, std::min(strips.size(i) * kLanes, n - done)});
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(stream_product);

void update_by_streaming(const GemmShape& shape, const GemmArgs& args, Range rows) {
  HWY_DYNAMIC_DISPATCH(stream_product)(shape, args, rows);
}

}  // namespace hansa::kernels
#endif
