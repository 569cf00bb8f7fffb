// The loops of a convolution's sparse gradients, for one image. A strip holds what one column of
// outputs reads from each row of the padded image, so that every window is contiguous.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hansa::kernels {

/// Sizes are in floats. Each array below has `kSlack` more at its end, which the loops may touch.
struct Strips {
  static constexpr size_t kRunStep = 8;
  static constexpr size_t kSlack = 16;

  size_t count;
  size_t rows;
  /// One row of a strip: a row of the window, and more up to a multiple of `kRunStep`.
  size_t run;
  /// The distance between strips.
  size_t stride;
  /// The distances in the padded image between rows, and between the starts of strips.
  size_t image_line;
  size_t image_step;
};

void unfold_strips(const Strips& layout, const float* image, float* strips);
/// Adds the strips to the image, and leaves them zero.
void fold_strips(const Strips& layout, float* strips, float* image);

constexpr size_t mark_words(size_t pixels) { return (pixels + 63) / 64; }

/// An image's output gradients, each of which pairs a window with a filter.
struct Nonzeros {
  const float* gradients;
  size_t pixels;
  size_t filters;
  /// For each filter, `mark_words(pixels)` words with a bit for each gradient that is not zero.
  uint64_t* marks;
  /// Where each pixel's window starts in the strips.
  const uint32_t* windows;
  /// The length of a window, and the distance between filters, a multiple of `Strips::kSlack`.
  size_t length;
  size_t filter_stride;
};

/// Sets the marks, and returns their number.
size_t mark_nonzeros(const Nonzeros& nonzeros);

/// Adds each marked gradient times its window to its filter, or times its filter to its window.
/// @{
void add_to_filters(const Nonzeros& nonzeros, const float* strips, float* filters);
void add_to_windows(const Nonzeros& nonzeros, const float* filters, float* strips);
/// @}

}  // namespace hansa::kernels
