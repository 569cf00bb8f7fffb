#include "hansa/backends/cpu/kernels/tiles.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/tiles.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A tile's sums leave registers for one row of `b` and one value of `a`.
constexpr size_t kMaxSums = kRegisters * 3 / 4;
constexpr size_t kMaxVectors = kRegisters / 8;
constexpr size_t kMaxRows = 12;

// Rows of tiles that share one call. More would leave the cache before their other columns come.
constexpr size_t kBandTiles = 8;

constexpr size_t kCacheLine = 64;

// The address is an integer because it may run a little past its array, which a prefetch allows.
struct Lookahead {
  uintptr_t address;
  size_t step;
};

// Calls `body(sum, row, vector)`, unrolled.
template <size_t kRows, size_t kVectors, typename Body>
HWY_INLINE void for_each_sum(Vector (&sums)[kRows][kVectors], const Body& body) {
  HANSA_UNROLL
  for (size_t r = 0; r < kRows; ++r) {
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) body(sums[r][v], r, v);
  }
}

// The vectors of one row of a tile. If kRagged, the matrix ends within the last of them.
template <size_t kVectors, bool kRagged>
struct TileRow {
  HWY_INLINE Vector load(const float* row, size_t v) const {
    return kRagged && v + 1 == kVectors ? last.load(row + v * kLanes)
                                        : Whole().load(row + v * kLanes);
  }

  HWY_INLINE void store(Vector value, float* row, size_t v) const {
    kRagged&& v + 1 == kVectors ? last.store(value, row + v * kLanes)
                                : Whole().store(value, row + v * kLanes);
  }

  Part last;
};

template <size_t kRows, size_t kVectors, bool kRagged>
HWY_INLINE void tile(const StridedProduct& product, size_t row, size_t column, Lookahead& ahead) {
  const GemmArgs& args = product.args;
  const TileRow<kVectors, kRagged> lanes{Part(kRagged ? product.columns % kLanes : kLanes)};
  Vector sums[kRows][kVectors];
  for_each_sum(sums, [](Vector& sum, size_t, size_t) HWY_ATTR { sum = zeros(); });

  const size_t a_row_stride = product.a_row_stride;
  const SumIndex inner = product.inner;
  auto [address, step] = ahead;
  size_t segment = 0;
  do {
    const float* a = args.a + row * a_row_stride + segment * product.outer.a_stride;
    const float* b = args.b + column + segment * product.outer.b_stride;
    size_t left = inner.count;
    do {
      if (step != 0) {
        __builtin_prefetch(reinterpret_cast<const void*>(address));
        __builtin_prefetch(reinterpret_cast<const void*>(address + kCacheLine));
        address += step;
      }
      Vector b_row[kVectors];
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) b_row[v] = lanes.load(b, v);
      for_each_sum(sums, [&](Vector& sum, size_t r, size_t v) HWY_ATTR {
        sum = hn::MulAdd(splat(a[r * a_row_stride]), b_row[v], sum);
      });
      a += inner.a_stride;
      b += inner.b_stride;
    } while (--left != 0);
  } while (++segment < product.outer.count);
  ahead.address = address;

  // Every load comes before the first store: a load that overlaps a recent masked store stalls.
  const size_t stride = product.out_row_stride;
  const Vector alpha = splat(args.alpha);
  if (args.addend) {
    const float* addend = args.addend + row * stride + column;
    for_each_sum(sums, [&](Vector& sum, size_t r, size_t v) HWY_ATTR {
      sum = hn::MulAdd(sum, alpha, lanes.load(addend + r * stride, v));
    });
  } else if (args.alpha != 1) {
    for_each_sum(sums, [&](Vector& sum, size_t, size_t) HWY_ATTR { sum = hn::Mul(sum, alpha); });
  }
  if (args.bias) {
    for_each_sum(sums, [&](Vector& sum, size_t, size_t v)
                           HWY_ATTR { sum = hn::Add(sum, lanes.load(args.bias + column, v)); });
  }
  if (args.activation == Activation::kRelu) {
    for_each_sum(sums, [](Vector& sum, size_t, size_t) HWY_ATTR { sum = relu(sum); });
  }
  float* out = args.out + row * stride + column;
  for_each_sum(sums, [&](Vector& sum, size_t r, size_t v)
                         HWY_ATTR { lanes.store(sum, out + r * stride, v); });
}

// `count` tiles of one size along a side of the result.
struct Run {
  size_t start;
  size_t count;
};

template <size_t kRows, size_t kVectors, bool kRagged>
HWY_FLATTEN void tiles(const StridedProduct& product, Run rows, Run columns, Lookahead& ahead) {
  for (size_t i = 0; i < rows.count; ++i) {
    for (size_t j = 0; j < columns.count; ++j) {
      tile<kRows, kVectors, kRagged>(product, rows.start + i * kRows,
                                     columns.start + j * kVectors * kLanes, ahead);
    }
  }
}

using Tile = void (*)(const StridedProduct&, Run, Run, Lookahead&);

template <size_t kIndex>
constexpr Tile tile_at() {
  constexpr size_t kRows = kIndex / 2 / kMaxVectors + 1, kVectors = kIndex / 2 % kMaxVectors + 1;
  if constexpr (kRows * kVectors > kMaxSums) {
    return nullptr;
  } else {
    return tiles < kRows, kVectors, kIndex % 2 == 1 && kLanes != 1 > ;
  }
}

template <size_t... kIndex>
constexpr auto make_tiles(std::index_sequence<kIndex...>) {
  return std::array{tile_at<kIndex>()...};
}

HWY_INLINE Tile find_tile(size_t rows, size_t vectors, bool ragged) {
  static constexpr auto kTiles = make_tiles(std::make_index_sequence<kMaxRows * kMaxVectors * 2>());
  return kTiles[((rows - 1) * kMaxVectors + vectors - 1) * 2 + ragged];
}

size_t max_columns() { return kMaxVectors * kLanes; }

void multiply(const StridedProduct& product) {
  const EvenSplit vectors(hwy::DivCeil(product.columns, kLanes), kMaxVectors);
  const EvenSplit rows(product.rows, std::min(kMaxRows, kMaxSums / vectors.size(0)));
  Lookahead ahead{reinterpret_cast<uintptr_t>(product.prefetch), 0};
  if (product.prefetch_count != 0) {
    const size_t steps = rows.parts() * vectors.parts() * product.inner.count * product.outer.count;
    ahead.step = product.prefetch_count * sizeof(float) / steps;
  }
  const bool ragged = product.columns % kLanes != 0;
  const size_t whole_tiles = vectors.parts() - ragged;
  for (size_t i = 0, row = 0; i < rows.parts();) {
    const Run band{row, std::min(rows.equal_from(i), kBandTiles)};
    size_t column = 0;
    for (size_t j = 0; j < whole_tiles;) {
      const Run strip{column, std::min(vectors.equal_from(j), whole_tiles - j)};
      find_tile(rows.size(i), vectors.size(j), false)(product, band, strip, ahead);
      column += strip.count * vectors.size(j) * kLanes;
      j += strip.count;
    }
    if (ragged)
      find_tile(rows.size(i), vectors.size(whole_tiles), true)(product, band, {column, 1}, ahead);
    row += band.count * rows.size(i);
    i += band.count;
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(multiply);
HWY_EXPORT(max_columns);

size_t widest_tile() { return HWY_DYNAMIC_DISPATCH(max_columns)(); }

void multiply_in_tiles(const StridedProduct& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

}  // namespace hansa::kernels
#endif
