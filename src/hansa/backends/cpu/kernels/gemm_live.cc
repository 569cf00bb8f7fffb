#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_live.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// So many inputs are listed at a time, which also bounds the chain of rounding errors.
constexpr size_t kMostInputs = 1024;
constexpr size_t kTileRows = kRegisters == 32 ? 8 : 6;

/// The inputs that are not zero in the whole batch.
struct LiveInputs {
  // `x` has a row for each example. A list may repeat its last entry to fill a tile.
  HWY_INLINE LiveInputs(const float* x, size_t stride, size_t batch, size_t inputs) {
    static constexpr auto kPlaces = [] {
      std::array<std::array<uint16_t, 8>, 256> places{};
      for (size_t bits = 0; bits < places.size(); ++bits) {
        for (size_t lane = 0, found = 0; lane < 8; ++lane) {
          if ((bits >> lane & 1) != 0) places[bits][found++] = lane;
        }
      }
      return places;
    }();
    size_t found = 0;
    const auto add = [&](size_t first, uint32_t bits) HWY_ATTR {
      for (size_t lane = 0; lane < kLanes; lane += 8, bits >>= 8) {
        const std::array<uint16_t, 8> places = kPlaces[bits & 255];
        const auto start = static_cast<uint16_t>(first + lane);
        uint16_t* to = numbers + found;
        for (size_t i = 0; i < 8; ++i) to[i] = places[i] + start;
        found += __builtin_popcount(bits & 255);
      }
    };
    constexpr size_t kVectors = 4;
    size_t first = 0;
    for (; first + kVectors * kLanes <= inputs; first += kVectors * kLanes) {
      Vector seen[kVectors] = {zeros(), zeros(), zeros(), zeros()};
      for (size_t row = 0; row < batch; ++row) {
        HANSA_UNROLL
        for (size_t v = 0; v < kVectors; ++v)
          seen[v] = hn::Or(seen[v], load(x + row * stride + first + v * kLanes));
      }
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) add(first + v * kLanes, nonzero_lanes(seen[v]));
    }
    for_each_vector(inputs - first, [&](size_t at, auto lanes) HWY_ATTR {
      add(first + at, nonzero_columns(x + first + at, stride, batch, lanes));
    });
    count = found;
  }

  HWY_INLINE void take_all(size_t inputs) {
    for (count = 0; count < inputs; ++count) numbers[count] = count;
  }

  size_t count;
  uint16_t numbers[kMostInputs + 8];
};

/// Some columns, at most two vectors of them.
struct Strip {
  const float* a;
  size_t a_stride;
  const float* b;
  const float* addend;
  float* out;
  /// Of `b`, the addend and `out`.
  size_t n;
  size_t columns;
  float alpha;
};

/// The second of two vectors ends with the strip, and so may overlap the first.
template <size_t kRows, size_t kVectors>
struct Tile {
  HWY_INLINE explicit Tile(const Strip& strip)
      : part(std::min(kLanes, strip.columns)), second(strip.columns - kLanes) {
    HANSA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = zeros();
  }

  HWY_INLINE Vector read(const float* row, size_t v) const {
    return kVectors == 1 ? part.load(row) : load(row + v * second);
  }

  template <typename Factor>
  HWY_INLINE void add(const float* b, const Factor& factor) {
    Vector line[kVectors];
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) line[v] = in_register(read(b, v));
    HANSA_UNROLL
    for (size_t r = 0; r < kRows; ++r) {
      const Vector a = splat(factor(r));
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(a, line[v], sums[r][v]);
    }
  }

  // Every load comes before the first store, because a row may be named twice.
  template <typename Row>
  HWY_INLINE void finish(const Strip& strip, const Row& row) {
    const Vector alpha = splat(strip.alpha);
    HANSA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      Vector& sum = sums[i / kVectors][i % kVectors];
      sum = strip.addend == nullptr
                ? hn::Mul(sum, alpha)
                : hn::MulAdd(sum, alpha,
                             read(strip.addend + row(i / kVectors) * strip.n, i % kVectors));
    }
    HANSA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      const Vector sum = sums[i / kVectors][i % kVectors];
      float* to = strip.out + row(i / kVectors) * strip.n;
      kVectors == 1 ? part.store(sum, to) : store(sum, to + i % kVectors * second);
    }
  }

  Vector sums[kRows][kVectors];
  Part part;
  size_t second;
};

template <size_t kRows, size_t kVectors>
HWY_FLATTEN void forward_tile(const Strip strip, const LiveInputs& live) {
  Tile<kRows, kVectors> tile(strip);
  const float* rows[kRows];
  HANSA_UNROLL
  for (size_t r = 0; r < kRows; ++r) rows[r] = strip.a + r * strip.a_stride;
  for (size_t i = 0; i < live.count; ++i) {
    const size_t input = live.numbers[i];
    tile.add(strip.b + input * strip.n, [&](size_t r) { return rows[r][input]; });
  }
  tile.finish(strip, [](size_t r) { return r; });
}

/// Calls `body(strip, is_double)` for strips of two vectors, and at the end perhaps of one.
template <typename Body>
HWY_INLINE void for_each_strip(const Strip& all, const Body& body) {
  for (size_t column = 0; column < all.n; column += 2 * kLanes) {
    const size_t columns = std::min(2 * kLanes, all.n - column);
    body({all.a, all.a_stride, all.b + column, all.addend ? all.addend + column : nullptr,
          all.out + column, all.n, columns, all.alpha},
         columns > kLanes);
  }
}

template <size_t kVectors>
HWY_INLINE void update_tile(const Strip& strip, const size_t (&rows)[kTileRows], size_t batch) {
  Tile<kTileRows, kVectors> tile(strip);
  const float *a = strip.a, *b = strip.b;
  for (size_t left = batch; left != 0; --left, a += strip.a_stride, b += strip.n)
    tile.add(b, [&](size_t r) { return a[rows[r]]; });
  tile.finish(strip, [&](size_t r) { return rows[r]; });
}

/// `kVectors` is the width of the whole rows, or zero if they take several strips.
template <size_t kVectors>
HWY_NOINLINE HWY_FLATTEN void update_tiles(const Strip all, const LiveInputs& live, size_t batch) {
  for (size_t first = 0; first < live.count; first += kTileRows) {
    size_t rows[kTileRows];
    HANSA_UNROLL
    for (size_t r = 0; r < kTileRows; ++r) {
      rows[r] = live.numbers[first + r];
      __builtin_prefetch(all.out + rows[r] * all.n + std::min(all.n, 2 * kLanes) - 1, 1);
    }
    if constexpr (kVectors != 0) {
      update_tile<kVectors>(all, rows, batch);
    } else {
      for_each_strip(all, [&](const Strip& strip, bool is_double) HWY_ATTR {
        is_double ? update_tile<2>(strip, rows, batch) : update_tile<1>(strip, rows, batch);
      });
    }
  }
}

template <size_t... kIndex>
constexpr auto make_forward_tiles(std::index_sequence<kIndex...>) {
  return std::array{std::array{forward_tile<kIndex + 1, 1>, forward_tile<kIndex + 1, 2>}...};
}

void forward_live(const GemmShape& shape, const GemmArgs& args) {
  constexpr size_t kMostRows = kRegisters * 3 / 8;
  static constexpr auto kTiles = make_forward_tiles(std::make_index_sequence<kMostRows>());
  const size_t m = shape.m, n = shape.n, k = shape.k;
  const EvenSplit rows(m, kMostRows);
  for (size_t first = 0; first < k; first += kMostInputs) {
    const size_t inputs = std::min(kMostInputs, k - first);
    const float *addend = first == 0 ? args.addend : args.out, *b = args.b + first * n;
    LiveInputs live(args.a + first, k, m, inputs);
    if (live.count < inputs && !all_finite(b, inputs * n)) live.take_all(inputs);
    for (size_t i = 0, row = 0; i < rows.parts(); row += rows.size(i++)) {
      for_each_strip({args.a + row * k + first, k, b, addend ? addend + row * n : nullptr,
                      args.out + row * n, n, 0, args.alpha},
                     [&](const Strip& strip, bool is_double) {
                       kTiles[rows.size(i) - 1][is_double](strip, live);
                     });
    }
  }
}

void update_live(const GemmShape& shape, const GemmArgs& args, Range rows) {
  const size_t m = shape.m, n = shape.n, k = shape.k, end = rows.first + rows.count;
  const bool skips = std::isfinite(args.alpha) && all_finite(args.b, k * n);
  for (size_t first = rows.first; first < end; first += kMostInputs) {
    const size_t inputs = std::min(kMostInputs, end - first);
    const float* addend = args.addend ? args.addend + first * n : nullptr;
    float* out = args.out + first * n;
    // The copy comes first, so that `a` is still in the cache when the tiles read it.
    const bool copies = skips && addend != out && !looks_dense(shape, args.a);
    if (copies) copy_or_clear(addend, out, inputs * n);
    if (copies && addend != nullptr) addend = out;
    LiveInputs live(args.a + first, m, k, inputs);
    if (!skips || (addend != out && !copies)) live.take_all(inputs);
    if (live.count == 0) continue;
    std::fill_n(live.numbers + live.count, kTileRows, live.numbers[live.count - 1]);
    const auto update = n <= kLanes       ? update_tiles<1>
                        : n <= 2 * kLanes ? update_tiles<2>
                                          : update_tiles<0>;
    update({args.a + first, m, args.b, addend, out, n, n, args.alpha}, live, k);
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(forward_live);
HWY_EXPORT(update_live);

void forward_by_live_inputs(const GemmShape& shape, const GemmArgs& args) {
  HWY_DYNAMIC_DISPATCH(forward_live)(shape, args);
  finish_gemm(shape, args.out, {.out = args.out, .bias = args.bias, .activation = args.activation});
}

void update_by_live_inputs(const GemmShape& shape, const GemmArgs& args, Range rows) {
  HWY_DYNAMIC_DISPATCH(update_live)(shape, args, rows);
}

}  // namespace hansa::kernels
#endif
