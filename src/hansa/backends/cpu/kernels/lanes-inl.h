// Moves values between arrays and vectors that have one array in each lane. Highway includes this
// file once per target.
#if defined(HANSA_KERNELS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_LANES_INL_H
#undef HANSA_KERNELS_LANES_INL_H
#else
#define HANSA_KERNELS_LANES_INL_H
#endif

#include <algorithm>

#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// A vector is blocks of four lanes. Those of these two lie `stride` apart in memory.

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const float* from, size_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + hn::MaxLanes(half) / 4 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

template <typename Tag>
HWY_INLINE void store_blocks(hn::Vec<Tag> value, Tag tag, float* to, size_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    hn::StoreU(value, tag, to);
  } else {
    const hn::Half<Tag> half;
    store_blocks(hn::LowerHalf(half, value), half, to, stride);
    store_blocks(hn::UpperHalf(half, value), half, to + hn::MaxLanes(half) / 4 * stride, stride);
  }
}

/// Calls `write(i, vector)` with the transposes of the blocks of `read(0)` to `read(3)`.
template <typename Read, typename Write>
HWY_INLINE void transpose_blocks(const Read& read, const Write& write) {
  const Floats tag;
  const Vector a = read(0), b = read(1), c = read(2), d = read(3);
  const Vector low[] = {hn::InterleaveLower(tag, a, c), hn::InterleaveLower(tag, b, d)};
  const Vector high[] = {hn::InterleaveUpper(tag, a, c), hn::InterleaveUpper(tag, b, d)};
  write(0, hn::InterleaveLower(tag, low[0], low[1]));
  write(1, hn::InterleaveUpper(tag, low[0], low[1]));
  write(2, hn::InterleaveLower(tag, high[0], high[1]));
  write(3, hn::InterleaveUpper(tag, high[0], high[1]));
}
#endif

/// Makes `count` vectors of as many values of each of `arrays` arrays, which lie `stride` apart.
HWY_INLINE void into_lanes(const float* from, size_t arrays, size_t stride, size_t count,
                           float* vectors) {
#if HWY_TARGET != HWY_SCALAR
  if (arrays == kLanes && count >= 4) {
    for (size_t next = 0; next < count; next += 4) {
      const size_t at = std::min(next, count - 4);
      transpose_blocks(
          [&](size_t i)
              HWY_ATTR { return load_blocks(Floats(), from + i * stride + at, 4 * stride); },
          [&](size_t i, Vector value) HWY_ATTR { store(value, vectors + (at + i) * kLanes); });
    }
    return;
  }
#endif
  transpose(from, arrays, count, stride, vectors, kLanes);
}

/// The way back.
HWY_INLINE void out_of_lanes(const float* vectors, size_t count, float* to, size_t arrays,
                             size_t stride) {
#if HWY_TARGET != HWY_SCALAR
  if (arrays == kLanes && count >= 4) {
    for (size_t next = 0; next < count; next += 4) {
      const size_t at = std::min(next, count - 4);
      transpose_blocks([&](size_t i) HWY_ATTR { return load(vectors + (at + i) * kLanes); },
                       [&](size_t i, Vector value) HWY_ATTR {
                         store_blocks(value, Floats(), to + i * stride + at, 4 * stride);
                       });
    }
    return;
  }
#endif
  transpose(vectors, count, arrays, kLanes, to, stride);
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
