// Where the tiles of Winograd's method lie, and what its passes share.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/winograd.h"
#include "hansa/backends/cpu/kernels/winograd_products.h"

namespace hansa::kernels::winograd {

constexpr size_t parts_of(size_t count, size_t size) { return (count + size - 1) / size; }

/// The places of cache lines that will soon be needed.
class Wanted {
 public:
  /// Of `rows` rows, `stride` apart.
  void add(const float* from, size_t floats, size_t rows = 1, size_t stride = 0) {
    const float** to = room(rows * parts_of(floats, kLine));
    for (size_t row = 0; row < rows; ++row) {
      for (size_t at = 0; at < floats; at += kLine) *to++ = from + row * stride + at;
    }
  }
  void add(Pixels<float> pixels, size_t count) {
    const float** to = room(count * parts_of(pixels.count, kLine));
    for (size_t at = 0; at < pixels.count; at += kLine) {
      for (size_t pixel = 0; pixel < count; ++pixel) *to++ = pixels.at[pixel] + pixels.offset + at;
    }
  }

  /// Those since the last call. They are valid until the next `add`.
  std::span<const float* const> take() { return {lines_.data(), std::exchange(count_, 0)}; }

 private:
  const float** room(size_t count) {
    count_ += count;
    if (lines_.size() < count_) lines_.resize(count_);
    return lines_.data() + count_ - count;
  }

  std::vector<const float*> lines_;
  size_t count_ = 0;
};

/// The squares that the tiles take from the input, or from the output.
struct Grid {
  struct Axis {
    int64_t size = 0;
    /// The pixels before this take part.
    int64_t end = 0;
    /// Where the first square starts.
    int64_t first = 0;
    int64_t side = 0;
    int64_t step = 0;
    int64_t tiles = 0;
  };

  size_t pixels() const { return height.side * width.side; }

  /// Lists the pixels of a tile's square. `outside` stands for those that take no part.
  template <typename Value>
  void locate(int64_t tile, Value* images, Value* outside, Value** pixels) const {
    const int64_t band = tile / width.tiles, left = width.first + tile % width.tiles * width.step;
    const int64_t top = height.first + band % height.tiles * height.step;
    const int64_t begin = std::max<int64_t>(left, 0), end = std::min(left + width.side, width.end);
    const int64_t bottom = std::min(top + height.side, height.end), pixel = channels;
    Value* const image = images + band / height.tiles * height.size * width.size * pixel;
    if (top < 0 || bottom < top + height.side || end - begin < width.side)
      std::fill_n(pixels, this->pixels(), outside);
    for (int64_t y = std::max<int64_t>(top, 0); y < bottom; ++y) {
      for (int64_t x = begin; x < end; ++x)
        pixels[(y - top) * width.side + x - left] = image + (y * width.size + x) * pixel;
    }
  }

  /// About the floats that these tiles are the first to reach.
  Range reached(Range tiles) const;

  Axis height;
  Axis width;
  int64_t channels = 0;
};

/// It covers the interior. A tile's rounding error follows the size of the whole tile, and would
/// swamp an output whose window is nearly all padding.
struct Tiling {
  Tiling(const ConvShape& shape, Form form);

  size_t points() const { return filter_points.size(); }
  size_t tiles_per_image() const { return input.height.tiles * input.width.tiles; }

  Form form;
  Grid input;
  Grid output;
  size_t tiles;
  size_t taps;
  /// As in `Products`, and how many differ.
  std::vector<uint8_t> filter_points;
  size_t distinct_points;
  bool has_rim;
  bool rounds;
  /// Whether the points of the whole filter are few enough to be kept from one chunk of tiles to
  /// the next. Otherwise only those of a block and a panel exist at a time, in the cache.
  bool keeps_filter;
};

/// The points of some tiles, with all their channels, in blocks.
class Chunk {
 public:
  Chunk(const Tiling& tiling, const Grid& grid, size_t most_tiles);

  size_t floats() const { return blocks_ * points_ * stride_; }
  size_t blocks() const { return blocks_; }
  size_t channels(size_t block) const;
  Points block(float* data, size_t index) const {
    return {data + index * points_ * stride_, stride_};
  }

  /// `zeros` has a pixel's worth of them.
  void transform(ToPoints to_points, const float* images, const float* zeros, Range tiles,
                 float* data) const;

 private:
  Grid grid_;
  bool rounds_;
  size_t points_;
  size_t blocks_;
  size_t stride_;
};

/// How a pass that makes images takes the filter.
enum class FilterUse {
  kForward,
  /// `shape` is the mirrored one, and the filter that of the convolution itself.
  kMirrored,
  /// For the input's gradient with a stride.
  kBackward,
};

std::unique_ptr<ConvMethod> image_pass(const ConvProblem& problem, Form form, FilterUse use,
                                       std::unique_ptr<ConvMethod> rim);
std::unique_ptr<ConvMethod> filter_pass(const ConvShape& shape, Form form);

}  // namespace hansa::kernels::winograd
