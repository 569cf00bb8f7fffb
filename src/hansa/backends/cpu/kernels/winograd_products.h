// The small matrix products of Winograd's method, one for each point. The transforms write the
// operands in the order in which these read them, so nothing is packed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hansa::kernels::winograd {

/// The floats in a cache line.
inline constexpr size_t kLine = 16;
/// A tile's channels are cut into blocks of so many.
inline constexpr size_t kBlock = 64;

/// Filters are cut into panels of so many: two vectors.
size_t panel_width();

/// A matrix for each point, `stride` floats apart.
struct Points {
  /// An odd number of cache lines, so that a transform spreads over the cache's sets.
  static constexpr size_t stride_for(size_t floats) {
    return (floats + kLine - 1) / kLine * kLine | kLine;
  }

  float* data = nullptr;
  size_t stride = 0;
};

struct Products {
  /// Tiles by channels, in rows of `kBlock`.
  Points block;
  /// Channels by filters, and tiles by filters, in rows of `panel_width()`.
  Points filter;
  Points panel;
  size_t tiles = 0;
  size_t channels = 0;
  size_t filters = 0;
  /// For each point of a tile, that of the filter. Those first appear in their own order.
  std::span<const uint8_t> filter_points;
  /// Whether the results are added to what is there.
  bool adds = false;
  /// Cache lines to fetch meanwhile.
  std::span<const float* const> wanted;
};

/// panel = block * filter
void multiply_by_filter(const Products& products);
/// filter = transposed(block) * panel
void multiply_into_filter(const Products& products);

}  // namespace hansa::kernels::winograd
