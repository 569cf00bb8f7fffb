// What a normalisation does to a block of pixels, which a convolution may still hold in its cache.
// A tensor is a dense matrix with a row for each pixel and a column for each channel.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// NaN stays NaN.
enum class Clamp { kNone, kRelu, kRelu6 };

/// The rows of a table, each with a value for every channel.
enum TableRow : size_t { kCenter, kScale, kOffset, kFactor, kTableRows };

/// clamp((x - center) * scale + offset + addend * factor)
struct PixelMap {
  /// If null, the scale and the factor are one, and the others zero.
  const float* table = nullptr;
  /// A tensor, or null.
  const float* addend = nullptr;
  Clamp clamp = Clamp::kNone;
};

/// A tensor that is computed as it is read.
struct Mapped {
  const float* x = nullptr;
  PixelMap map;
};

/// Some rows and columns of the tensors that have `channels` columns.
struct PixelBlock {
  size_t offset() const { return row * channels + channel; }

  size_t row = 0;
  size_t rows = 0;
  size_t channel = 0;
  size_t width = 0;
  size_t channels = 0;
};

/// Where a block's values lie, from its first one on.
template <typename T>
struct Lines {
  T* data = nullptr;
  size_t stride = 0;
};

/// Of a tensor, or null.
template <typename T>
Lines<T> lines_of(T* tensor, const PixelBlock& block) {
  return {tensor == nullptr ? nullptr : tensor + block.offset(), block.channels};
}

/// `to` may be `from` or the addend.
void map_block(const PixelBlock& block, const PixelMap& map, Lines<const float> from,
               Lines<float> to);

/// `moments` has each channel's mean and then its sum of squared deviations, over `seen` rows, and
/// zeros at first. Adds the block to them, and copies it unless `to` is null.
void measure_block(const PixelBlock& block, Lines<const float> from, Lines<float> to, size_t seen,
                   float* moments);

/// A gradient's way back through `clamp` to a normalisation of `x`. All pointers are to tensors.
struct Gate {
  const float* x = nullptr;
  const float* table = nullptr;
  Clamp clamp = Clamp::kNone;
  /// What the clamp gave. If null, that is computed again from `x` and the table.
  const float* clamped = nullptr;
  /// A second part of the gradient, or null.
  const float* addend = nullptr;
};

/// Stores the gradient g that passes, unless `to` is null, which may also be `from` or the addend.
/// `sums` has each channel's sum of g and then that of g * (x - center), to which this adds.
void gate_block(const PixelBlock& block, const Gate& gate, Lines<const float> from, Lines<float> to,
                float* sums);

}  // namespace hansa::kernels
