#include "hansa/backends/cpu/kernels/panels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/panels.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kGroup = Panels::kGroup;
constexpr size_t kMostVectors = 4;
constexpr size_t kMostRows = kRegisters * 3 / 8;
// Fewer leave the multipliers waiting for their own results.
constexpr size_t kEnoughSums = 10;

// The sums leave registers for a row of the strip and for one factor.
constexpr size_t most_rows(size_t vectors) {
  return std::min(kMostRows, (kRegisters - vectors - 1) / vectors);
}

Panels::Tiling choose_tiling(size_t rows) {
  Panels::Tiling best{};
  for (size_t vectors = 2, sums = 0; vectors <= kMostVectors && sums < kEnoughSums; ++vectors) {
    const EvenSplit split(rows, most_rows(vectors));
    const size_t fewest = split.size(split.parts() - 1) * vectors;
    if (fewest > sums) best = {split.size(0), vectors * kLanes, kLanes};
    sums = std::max(sums, fewest);
  }
  return best;
}

template <size_t kRows, size_t kVectors>
void tile(const float* a, const float* b, size_t terms, float* out, size_t stride) {
  Vector sums[kRows * kVectors];
  HANSA_UNROLL
  for (size_t at = 0; at < kRows * kVectors; ++at) sums[at] = zeros();
  for (const float* end = a + terms * kRows; a != end; a += kGroup * kRows) {
    HANSA_UNROLL
    for (size_t term = 0; term < kGroup; ++term, b += kVectors * kLanes) {
      Vector line[kVectors];
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) line[v] = load(b + v * kLanes);
      HANSA_UNROLL
      for (size_t row = 0; row < kRows; ++row) {
        const Vector factor = splat(a[row * kGroup + term]);
        HANSA_UNROLL
        for (size_t v = 0; v < kVectors; ++v)
          add_product(sums[row * kVectors + v], factor, line[v]);
      }
    }
  }
  HANSA_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      store(sums[row * kVectors + v], out + row * stride + v * kLanes);
  }
}

using Tile = decltype(&tile<1, 1>);

template <size_t kIndex>
constexpr Tile tile_at() {
  constexpr size_t kRows = kIndex / kMostVectors + 1, kVectors = kIndex % kMostVectors + 1;
  if constexpr (kRows <= most_rows(kVectors)) return tile<kRows, kVectors>;
  return nullptr;
}

template <size_t... kIndex>
constexpr auto make_tiles(std::index_sequence<kIndex...>) {
  return std::array{tile_at<kIndex>()...};
}

void multiply_strip(const float* factors, const EvenSplit& rows, const float* strip, size_t terms,
                    size_t width, float* out, size_t stride) {
  static constexpr auto kTiles = make_tiles(std::make_index_sequence<kMostRows * kMostVectors>());
  for (size_t part = 0, row = 0; part < rows.parts(); row += rows.size(part++)) {
    kTiles[(rows.size(part) - 1) * kMostVectors + width / kLanes - 1](
        factors + row * terms, strip, terms, out + row * stride, stride);
  }
}

void pack_factors(const float* a, const EvenSplit& rows, size_t depth, float* to) {
  for (size_t part = 0; part < rows.parts(); a += rows.size(part++) * depth) {
    const size_t count = rows.size(part);
    size_t term = 0;
    for (; term + kGroup <= depth; term += kGroup) {
      for (size_t row = 0; row < count; ++row, to += kGroup)
        std::memcpy(to, a + row * depth + term, kGroup * sizeof(float));
    }
    for (size_t row = 0; term < depth && row < count; ++row) {
      for (size_t at = term; at < term + kGroup; ++at) *to++ = at < depth ? a[row * depth + at] : 0;
    }
  }
}

/// `to` gets `width` floats of each of `lines` lines, of which `count` exist.
void pack_lines(const float* from, size_t stride, size_t lines, size_t count, size_t width,
                float* to) {
  for (size_t line = 0; line < lines; ++line, from += stride, to += width) {
    for_each_vector(count,
                    [&](size_t at, auto lanes) HWY_ATTR { store(lanes.load(from + at), to + at); });
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {
namespace {

// Lines that are packed together, so that each strip gets whole cache lines from few pages.
constexpr size_t kPackedLines = 8;

}  // namespace

HWY_EXPORT(choose_tiling);
HWY_EXPORT(multiply_strip);
HWY_EXPORT(pack_factors);
HWY_EXPORT(pack_lines);

Panels::Panels(const float* matrix, size_t depth, size_t columns, bool transposed, size_t rows)
    : rows_(rows),
      depth_(depth),
      columns_(columns),
      tiling_(HWY_DYNAMIC_DISPATCH(choose_tiling)(rows)),
      terms_(hwy::RoundUpTo(depth, kGroup)),
      stride_(hwy::RoundUpTo(columns, tiling_.lanes)),
      strips_(terms_ * stride_),
      factors_(rows * terms_),
      product_(rows * stride_) {
  pack(matrix, transposed);
  std::fill_n(product_.data(), rows * stride_, 0.0F);
}

void Panels::pack(const float* matrix, bool transposed) {
  for (size_t first = 0; first < columns_; first += tiling_.width) {
    const size_t width = std::min(tiling_.width, stride_ - first);
    const size_t count = std::min(width, columns_ - first);
    float* const strip = strips_.data() + first * terms_;
    std::fill(strip + (count < width ? 0 : depth_ * width), strip + terms_ * width, 0.0F);
    if (transposed) transpose(matrix + first * depth_, count, depth_, depth_, strip, width);
  }
  for (size_t line = 0; !transposed && line < depth_; line += kPackedLines) {
    for (size_t first = 0; first < columns_; first += tiling_.width) {
      const size_t width = std::min(tiling_.width, stride_ - first);
      HWY_DYNAMIC_DISPATCH(pack_lines)
      (matrix + line * columns_ + first, columns_, std::min(kPackedLines, depth_ - line),
       std::min(width, columns_ - first), width, strips_.data() + first * terms_ + line * width);
    }
  }
}

void Panels::multiply(const float* a) {
  const EvenSplit rows(rows_, tiling_.rows);
  const size_t width = tiling_.width;
  HWY_DYNAMIC_DISPATCH(pack_factors)(a, rows, depth_, factors_.data());
  // Each product starts with the strips that the last one ended with. A matrix a little larger than
  // the cache would otherwise miss on every line.
  backwards_ = !backwards_;
  const auto multiply_strips = [&](size_t begin, size_t strips) {
    for (size_t index = 0; index < strips; ++index) {
      const size_t first = (begin + (backwards_ ? strips - 1 - index : index)) * width;
      HWY_DYNAMIC_DISPATCH(multiply_strip)
      (factors_.data(), rows, strips_.data() + first * terms_, terms_,
       std::min(width, stride_ - first), product_.data() + first, stride_);
    }
  };
  share((columns_ + width - 1) / width, fewest_shared(rows_ * depth_ * width), 1, multiply_strips);
}

}  // namespace hansa::kernels
#endif
