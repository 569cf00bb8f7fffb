#include "hansa/backends/cpu/kernels/window_sums.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/window_sums.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= WindowLayout::kSlack);

constexpr size_t kMostRows = 6, kMostVectors = kRegisters / 8;

template <size_t kRows, size_t kVectors>
void add_part(const WindowLayout& layout, std::span<const ScaledWindow> windows, const float* from,
              float* to) {
  const size_t from_stride = layout.from_stride, to_stride = layout.to_stride;
  Vector sums[kRows * kVectors];
  HANSA_UNROLL
  for (Vector& sum : sums) sum = zeros();
  for (const ScaledWindow& window : windows) {
    const Vector scale = splat(window.scale);
    const float* const start = from + window.start;
    HANSA_UNROLL
    for (size_t s = 0; s < kRows * kVectors; ++s) {
      sums[s] = hn::MulAdd(scale, load(start + s / kVectors * from_stride + s % kVectors * kLanes),
                           sums[s]);
    }
  }
  // One after another, since a row's last vector may reach into the next row.
  HANSA_UNROLL
  for (size_t s = 0; s < kRows * kVectors; ++s) {
    float* const place = to + s / kVectors * to_stride + s % kVectors * kLanes;
    store(hn::Add(sums[s], load(place)), place);
  }
}

template <size_t... kIndex>
constexpr auto make_parts(std::index_sequence<kIndex...>) {
  return std::array{add_part<kIndex / kMostVectors + 1, kIndex % kMostVectors + 1>...};
}

void add_parts(const WindowLayout& layout, std::span<const ScaledWindow> windows, const float* from,
               float* to) {
  static constexpr auto kParts = make_parts(std::make_index_sequence<kMostRows * kMostVectors>());
  for (size_t row = 0; row < layout.rows; row += kMostRows) {
    const size_t rows = std::min(kMostRows, layout.rows - row);
    for (size_t at = 0; at < layout.length; at += kMostVectors * kLanes) {
      const size_t vectors = std::min(kMostVectors, hwy::DivCeil(layout.length - at, kLanes));
      kParts[(rows - 1) * kMostVectors + vectors - 1](
          layout, windows, from + row * layout.from_stride + at, to + row * layout.to_stride + at);
    }
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(add_parts);

void add_windows(const WindowLayout& layout, std::span<const ScaledWindow> windows,
                 const float* from, float* to) {
  HWY_DYNAMIC_DISPATCH(add_parts)(layout, windows, from, to);
}

}  // namespace hansa::kernels
#endif
