#include "hansa/backends/cpu/kernels/padded_product.h"

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/backends/cpu/kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/padded_product.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kSums = kRegisters * 3 / 4;
constexpr size_t kMostVectors = kRegisters == 32 ? 4 : 3;
// A panel of `b` stays in the first-level cache while the rows of `a` pass it.
constexpr size_t kMostTerms = 5120 / (kMostVectors * kLanes);

HWY_INLINE EvenSplit panels_of(size_t columns) {
  return {hwy::DivCeil(columns, kLanes), kMostVectors};
}

template <size_t kVectors>
HWY_NOINLINE void multiply_panel(const PaddedProduct& panel, NextBlock& next) {
  constexpr size_t kRows = std::min(kSpareRows, kSums / kVectors);
  const PaddedProduct p = panel;
  for (size_t row = 0; row < p.rows; row += kRows) {
    Vector sums[kRows * kVectors];
    HANSA_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) sums[i] = zeros();
    const float* a = p.a + row * p.a_row_stride;
    const float* b = p.b.data;
    uintptr_t address = next.address;
    const size_t step = next.step;
    size_t left = p.terms;
    do {
      NextBlock::fetch(address);
      address += step;
      Vector line[kVectors];
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) line[v] = in_register(load(b + v * kLanes));
      HANSA_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        const Vector factor = splat(a[r * p.a_row_stride]);
        HANSA_UNROLL
        for (size_t v = 0; v < kVectors; ++v)
          sums[r * kVectors + v] = hn::MulAdd(factor, line[v], sums[r * kVectors + v]);
      }
      a += p.a_term_stride;
      b += p.b.stride;
    } while (--left != 0);
    next.address = address;
    next.turn();
    float* out = p.out.data + row * p.out.stride;
    HANSA_UNROLL
    for (size_t r = 0; r < kRows; ++r, out += p.out.stride) {
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const Vector sum = sums[r * kVectors + v];
        store(p.adds_to_out ? hn::Add(sum, load(out + v * kLanes)) : sum, out + v * kLanes);
      }
    }
  }
}

void multiply(const PaddedProduct& product, NextBlock& next) {
  constexpr std::array kPanels = {multiply_panel<1>, multiply_panel<2>, multiply_panel<3>,
                                  multiply_panel<kMostVectors>};
  const EvenSplit panels = panels_of(product.columns), slabs(product.terms, kMostTerms);
  PaddedProduct part = product;
  for (size_t slab = 0, term = 0; slab < slabs.parts(); term += slabs.size(slab++)) {
    part.terms = slabs.size(slab);
    part.a = product.a + term * product.a_term_stride;
    for (size_t panel = 0, column = 0; panel < panels.parts(); ++panel) {
      const size_t width = panels.size(panel) * kLanes;
      const auto [b, stride] = product.b;
      part.b = stride == 0 ? Lines<const float>{b + column * product.terms + term * width, width}
                           : Lines<const float>{b + term * stride + column, stride};
      part.out.data = product.out.data + column;
      kPanels[panels.size(panel) - 1](part, next);
      column += width;
    }
    part.adds_to_out = true;
  }
}

void pack(const float* from, size_t terms, size_t columns, bool transposed, float* to) {
  // So few lines at a time that the hardware follows each.
  constexpr size_t kLines = 8;
  const EvenSplit panels = panels_of(columns);
  const size_t at_once = transposed ? terms : kLines;
  for (size_t first = 0; first < terms; first += at_once) {
    const size_t end = std::min(first + at_once, terms);
    for (size_t panel = 0, column = 0; panel < panels.parts(); ++panel) {
      const size_t width = panels.size(panel) * kLanes, count = std::min(width, columns - column);
      float* const own = to + column * terms;
      if (transposed) {
        if (count < width) std::fill_n(own, terms * width, 0.0F);
        transpose(from + column * terms, count, terms, terms, own, width);
      } else {
        for (size_t term = first; term < end; ++term) {
          for_each_vector(count, [&](size_t at, auto lanes) HWY_ATTR {
            store(lanes.load(from + term * columns + column + at), own + term * width + at);
          });
        }
      }
      column += width;
    }
  }
}

size_t count_lanes() { return kLanes; }

size_t count_steps(const PaddedProduct& p) {
  return p.rows * p.terms * hwy::DivCeil(p.columns, kLanes) / kSums;
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(multiply);
HWY_EXPORT(pack);
HWY_EXPORT(count_steps);
HWY_EXPORT(count_lanes);

bool fills_vectors(size_t columns) { return columns % HWY_DYNAMIC_DISPATCH(count_lanes)() == 0; }

void pack_columns(const float* from, size_t terms, size_t columns, bool transposed, float* to) {
  HWY_DYNAMIC_DISPATCH(pack)(from, terms, columns, transposed, to);
}

size_t steps_of(const PaddedProduct& product) { return HWY_DYNAMIC_DISPATCH(count_steps)(product); }

void multiply_padded(const PaddedProduct& product, NextBlock& next) {
  HWY_DYNAMIC_DISPATCH(multiply)(product, next);
}

}  // namespace hansa::kernels
#endif
