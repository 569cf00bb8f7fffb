// Sums of scaled rectangles, of which a convolution's gradients behind a max pooling are made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hansa::kernels {

struct ScaledWindow {
  float scale;
  uint32_t start;
};

/// Each row is taken up to a whole vector, which is at most `kSlack` more, on both sides.
struct WindowLayout {
  static constexpr size_t kSlack = 16;

  size_t rows = 0;
  size_t length = 0;
  size_t from_stride = 0;
  size_t to_stride = 0;
};

/// Adds the windows of `from`, each times its scale, to the one at `to`.
void add_windows(const WindowLayout& layout, std::span<const ScaledWindow> windows,
                 const float* from, float* to);

}  // namespace hansa::kernels
