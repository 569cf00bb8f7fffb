#include "hansa/backends/cpu/kernels/winograd_products.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/winograd_products.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

using winograd::kBlock;

constexpr size_t kMostRows = kRegisters * 3 / 8;
constexpr size_t kPanel = 2 * kLanes;
constexpr size_t kUnrolled = 4;

/// Runs through the next point's matrix. The address is an integer because it may leave its array.
struct Lookahead {
  Lookahead(const float* start, size_t floats, size_t steps)
      : address(reinterpret_cast<uintptr_t>(start)), step(floats * sizeof(float) / steps) {}

  HWY_INLINE void advance() {
    HANSA_UNROLL
    for (size_t line = 0; line < 1 + kRegisters / 16; ++line)
      __builtin_prefetch(reinterpret_cast<const void*>(address + 64 * line));
    address += step;
  }

  uintptr_t address;
  size_t step;
};

struct Strip {
  const float* a;
  const float* b;
  float* out;
  size_t terms;
  bool adds;
  Lookahead block;
  Lookahead filter;
};

/// Computes some rows of a product, and moves `strip` on to the next.
template <bool kTransposed, size_t kRows, size_t kVectors>
HWY_FLATTEN void multiply_strip(Strip& strip) {
  Vector sums[kRows * kVectors];
  float* const out = strip.out;
  HANSA_UNROLL
  for (Vector& sum : sums) sum = zeros();
  const float *a = strip.a, *b = strip.b;
  const auto add_term = [&]() HWY_ATTR {
    Vector row[kVectors];
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) row[v] = load(b + v * kLanes);
    HANSA_UNROLL
    for (size_t s = 0; s < kRows * kVectors; ++s)
      add_product(sums[s], splat(a[s / kVectors * (kTransposed ? 1 : kBlock)]), row[s % kVectors]);
    a += kTransposed ? kBlock : 1;
    b += kPanel;
  };
  Lookahead block = strip.block, filter = strip.filter;
  size_t left = strip.terms;
  for (; left >= kUnrolled; left -= kUnrolled) {
    block.advance();
    filter.advance();
    HANSA_UNROLL
    for (size_t term = 0; term < kUnrolled; ++term) add_term();
  }
  for (; left > 0; --left) add_term();
  const auto place = [out](size_t s) {
    return out + s / kVectors * kPanel + s % kVectors * kLanes;
  };
  if (strip.adds) {
    HANSA_UNROLL
    for (size_t s = 0; s < kRows * kVectors; ++s) sums[s] = hn::Add(sums[s], load(place(s)));
  }
  HANSA_UNROLL
  for (size_t s = 0; s < kRows * kVectors; ++s) store(sums[s], place(s));
  strip.block.address = block.address;
  strip.filter.address = filter.address;
  strip.a += kRows * (kTransposed ? 1 : kBlock);
  strip.out += kRows * kPanel;
}

template <bool kTransposed, size_t... kIndex>
constexpr auto make_strips(std::index_sequence<kIndex...>) {
  return std::array{multiply_strip<kTransposed, kIndex / 2 + 1, kIndex % 2 + 1>...};
}

template <bool kIntoFilter>
void multiply_points(const winograd::Products& p) {
  static constexpr auto kStrips =
      make_strips<kIntoFilter>(std::make_index_sequence<2 * kMostRows>());
  const EvenSplit rows(kIntoFilter ? p.channels : p.tiles, kMostRows);
  const size_t terms = kIntoFilter ? p.tiles : p.channels, points = p.filter_points.size();
  const size_t steps = rows.parts() * std::max<size_t>(terms / kUnrolled, 1);
  const size_t wanted_per_strip = hwy::DivCeil(p.wanted.size(), points * rows.parts());
  const Lookahead block_ahead(p.block.data, p.tiles * kBlock, steps);
  const Lookahead filter_ahead(p.filter.data, p.channels * kPanel, steps);
  auto wanted = p.wanted.begin();
  size_t fresh = 0;
  for (size_t point = 0; point < points; ++point) {
    const size_t own = p.filter_points[point];
    const size_t next = point + 1 < points ? p.filter_points[point + 1] : own + 1;
    float* const filter = p.filter.data + own * p.filter.stride;
    float* const panel = p.panel.data + point * p.panel.stride;
    Strip strip{p.block.data + point * p.block.stride,
                kIntoFilter ? panel : filter,
                kIntoFilter ? filter : panel,
                terms,
                p.adds || (kIntoFilter && own < fresh),
                block_ahead,
                filter_ahead};
    strip.block.address += (point + 1) * p.block.stride * sizeof(float);
    strip.filter.address += next * p.filter.stride * sizeof(float);
    fresh = std::max(fresh, own + 1);
    for (size_t part = 0; part < rows.parts(); ++part) {
      for (size_t i = 0; i < wanted_per_strip && wanted != p.wanted.end(); ++i)
        __builtin_prefetch(*wanted++, 0, 2);
      kStrips[2 * (rows.size(part) - 1) + (p.filters > kLanes)](strip);
    }
  }
}

void by_filter(const winograd::Products& products) { multiply_points<false>(products); }
void into_filter(const winograd::Products& products) { multiply_points<true>(products); }
size_t find_panel_width() { return kPanel; }

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(by_filter);
HWY_EXPORT(into_filter);
HWY_EXPORT(find_panel_width);

size_t winograd::panel_width() { return HWY_DYNAMIC_DISPATCH(find_panel_width)(); }

void winograd::multiply_by_filter(const Products& products) {
  HWY_DYNAMIC_DISPATCH(by_filter)(products);
}

void winograd::multiply_into_filter(const Products& products) {
  HWY_DYNAMIC_DISPATCH(into_filter)(products);
}

}  // namespace hansa::kernels
#endif
