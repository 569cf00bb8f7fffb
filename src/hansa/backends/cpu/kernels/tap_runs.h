// A depthwise window, sorted for loops that test no bounds. Pixels whose windows have the same taps
// inside the image form a run, so strides, dilations and edges need no code of their own.
#pragma once

#include <array>
#include <vector>

#include "hansa/backends/cpu/kernels/light_blocks.h"

namespace hansa::kernels {

/// The loops work on buffers that have this many channels of each pixel or tap.
inline constexpr size_t kSlice = 16;

/// Each of its own pixels is a sum over some other pixels. Places count floats in the buffers.
struct TapRun {
  static constexpr size_t kMostTaps = 9;
  struct Pixel {
    size_t own;
    size_t other;
  };

  size_t count = 0;
  std::array<size_t, kMostTaps> taps{};
  /// From `Pixel::other`.
  std::array<size_t, kMostTaps> offsets{};
  /// Whether an earlier run has begun these sums.
  bool continues = false;
  /// In `TapStrip::pixels`, image by image.
  size_t first_pixel = 0;
  size_t pixels_per_image = 0;
};

/// Some lines of an image, or all lines of several. Its ranges count the pixels of one image.
struct TapStrip {
  size_t own_first = 0;
  size_t own_count = 0;
  size_t other_first = 0;
  size_t other_count = 0;
  std::vector<TapRun> runs;
  std::vector<TapRun::Pixel> pixels;
};

/// The own pixels are the output's, or with `backward` the input's, and there must be some. Strips
/// have `lines` of them at most. With several `images`, that must be all.
std::vector<TapStrip> cut_strips(const Window& window, bool backward, size_t lines, size_t images);

struct TapBuffers {
  const float* other = nullptr;
  const float* filter = nullptr;
  float* sums = nullptr;
  /// If set, each tap's products of these own pixels and the others are added to `filter_grad`.
  const float* own = nullptr;
  float* filter_grad = nullptr;
};

/// How many steps of `NextBlock` a pixel takes, over all slices.
size_t tap_steps(size_t channels);

/// For the first `width` channels of a slice, or a few more.
void sum_taps(const TapStrip& strip, size_t images, size_t width, const TapBuffers& buffers,
              NextBlock& next);

}  // namespace hansa::kernels
