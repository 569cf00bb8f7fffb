#include "hansa/backends/cpu/kernels/strips.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/strips.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

static_assert(Strips::kSlack % kLanes == 0);

using Step = hn::CappedTag<float, Strips::kRunStep>;
constexpr size_t kStep = hn::MaxLanes(Step());

// Calls `body(offset in the image, offset in the strips)` for each vector of `Step`.
template <typename Body>
HWY_INLINE void for_each_step(const Strips layout, const Body& body) {
  for (size_t x = 0; x < layout.count; ++x) {
    for (size_t k = 0; k < layout.run; k += kStep) {
#pragma GCC unroll 4
      for (size_t y = 0; y < layout.rows; ++y) {
        body(y * layout.image_line + x * layout.image_step + k,
             x * layout.stride + y * layout.run + k);
      }
    }
  }
}

void unfold_loop(const Strips& layout, const float* image, float* strips) {
  for_each_step(layout, [=](size_t pixel, size_t at) HWY_ATTR {
    hn::StoreU(hn::LoadU(Step(), image + pixel), Step(), strips + at);
  });
}

void fold_loop(const Strips& layout, float* strips, float* image) {
  for_each_step(layout, [=](size_t pixel, size_t at) HWY_ATTR {
    const auto sum = hn::Add(hn::LoadU(Step(), image + pixel), hn::LoadU(Step(), strips + at));
    hn::StoreU(sum, Step(), image + pixel);
    hn::StoreU(hn::Zero(Step()), Step(), strips + at);
  });
}

// Gathers the lowest bit of each byte into one byte.
HWY_INLINE uint64_t lowest_bits(uint64_t bytes) {
  return (bytes & 0x0101'0101'0101'0101) * 0x0102'0408'1020'4080 >> 56;
}

size_t mark_loop(const Nonzeros& given) {
  const Nonzeros nonzeros = given;
  const size_t words = mark_words(nonzeros.pixels);
  size_t found = 0;
  for (size_t word = 0; word < words; ++word) {
    const size_t pixels = std::min<size_t>(64, nonzeros.pixels - word * 64);
    for (size_t first = 0; first < nonzeros.filters; first += kStep) {
      const size_t filters = std::min(kStep, nonzeros.filters - first);
      // A byte for each pixel, with a bit for each zero, and room for a mask's store.
      uint64_t bytes[8 + 1] = {};
      const float* from = nonzeros.gradients + word * 64 * nonzeros.filters + first;
      const auto compare = [&](auto part) HWY_ATTR {
#pragma GCC unroll 8
        for (size_t pixel = 0; pixel < pixels; ++pixel, from += nonzeros.filters) {
          hn::StoreMaskBits(Floats(), hn::Eq(part.load(from), zeros()),
                            reinterpret_cast<uint8_t*>(bytes) + pixel);
        }
      };
      const size_t reach = (word * 64 + pixels - 1) * nonzeros.filters + first + kLanes;
      reach <= nonzeros.pixels* nonzeros.filters ? compare(Whole()) : compare(Part(filters));
      for (size_t f = 0; f < filters; ++f) {
        uint64_t marks = 0;
        HANSA_UNROLL
        for (size_t i = 0; i < 8; ++i) marks |= lowest_bits(bytes[i] >> f) << 8 * i;
        marks = ~marks & ~uint64_t{0} >> (64 - pixels);
        nonzeros.marks[(first + f) * words + word] = marks;
        found += hwy::PopCount(marks);
      }
    }
  }
  return found;
}

// Holds some vectors of one filter in registers while its windows go by.
template <bool kToFilters, size_t kVectors>
void add_vectors(const Nonzeros& given, const float* from, float* to) {
  const Nonzeros nonzeros = given;
  const uint64_t* word = nonzeros.marks;
  for (size_t f = 0; f < nonzeros.filters; ++f) {
    const size_t at = f * nonzeros.filter_stride;
    Vector filter[kVectors];
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      filter[v] = load((kToFilters ? to : from) + at + v * kLanes);
    for (size_t first = 0; first < nonzeros.pixels; first += 64) {
      for (uint64_t marks = *word++; marks != 0; marks &= marks - 1) {
        const size_t pixel = first + hwy::Num0BitsBelowLS1Bit_Nonzero64(marks);
        const Vector gradient = splat(nonzeros.gradients[pixel * nonzeros.filters + f]);
        if constexpr (kToFilters) {
          const float* const window = from + nonzeros.windows[pixel];
          HANSA_UNROLL
          for (size_t v = 0; v < kVectors; ++v)
            filter[v] = hn::MulAdd(gradient, load(window + v * kLanes), filter[v]);
        } else {
          float* const window = to + nonzeros.windows[pixel];
          HANSA_UNROLL
          for (size_t v = 0; v < kVectors; ++v)
            store(hn::MulAdd(gradient, filter[v], load(window + v * kLanes)), window + v * kLanes);
        }
      }
    }
    if constexpr (kToFilters) {
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) store(filter[v], to + at + v * kLanes);
    }
  }
}

template <bool kToFilters, size_t... kIndex>
constexpr auto make_loops(std::index_sequence<kIndex...>) {
  return std::array{add_vectors<kToFilters, kIndex + 1>...};
}

template <bool kToFilters>
void add_products(const Nonzeros& nonzeros, const float* from, float* to) {
  static constexpr auto kLoops = make_loops<kToFilters>(std::make_index_sequence<14>());
  const EvenSplit vectors(hwy::DivCeil(nonzeros.length, kLanes), kLoops.size());
  for (size_t part = 0, at = 0; part < vectors.parts(); at += vectors.size(part++) * kLanes)
    kLoops[vectors.size(part) - 1](nonzeros, from + at, to + at);
}

void filters_loop(const Nonzeros& nonzeros, const float* strips, float* filters) {
  add_products<true>(nonzeros, strips, filters);
}

void windows_loop(const Nonzeros& nonzeros, const float* filters, float* strips) {
  add_products<false>(nonzeros, filters, strips);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(unfold_loop);
HWY_EXPORT(fold_loop);
HWY_EXPORT(mark_loop);
HWY_EXPORT(filters_loop);
HWY_EXPORT(windows_loop);

void unfold_strips(const Strips& layout, const float* image, float* strips) {
  HWY_DYNAMIC_DISPATCH(unfold_loop)(layout, image, strips);
}

void fold_strips(const Strips& layout, float* strips, float* image) {
  HWY_DYNAMIC_DISPATCH(fold_loop)(layout, strips, image);
}

size_t mark_nonzeros(const Nonzeros& nonzeros) { return HWY_DYNAMIC_DISPATCH(mark_loop)(nonzeros); }

void add_to_filters(const Nonzeros& nonzeros, const float* strips, float* filters) {
  HWY_DYNAMIC_DISPATCH(filters_loop)(nonzeros, strips, filters);
}

void add_to_windows(const Nonzeros& nonzeros, const float* filters, float* strips) {
  HWY_DYNAMIC_DISPATCH(windows_loop)(nonzeros, filters, strips);
}

}  // namespace hansa::kernels
#endif
