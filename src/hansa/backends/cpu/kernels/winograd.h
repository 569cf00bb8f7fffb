// The transforms of Winograd's minimal filtering (Lavin and Gray 2016), on tiles of 6 x 6 inputs. A
// 3 x 3 filter gives 4 x 4 outputs from one, and a 5 x 5 filter 2 x 2, by 36 products per channel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hansa/backends/cpu/kernels/activation.h"

namespace hansa::kernels::winograd {

inline constexpr int64_t kSide = 6;
inline constexpr size_t kPoints = kSide * kSide;

/// The side of a tile of outputs.
constexpr int64_t outputs(int64_t filter_side) { return kSide + 1 - filter_side; }

/// A square of pixels, of which only rows [top, bottom) and columns [left, right) exist. The rest
/// read as zero and are not written. Strides and `origin`, the corner's offset, are in floats.
struct Square {
  int64_t origin = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t top = 0;
  int64_t bottom = 0;
  int64_t left = 0;
  int64_t right = 0;
  /// The adjacent values of each pixel to transform.
  size_t channels = 0;
};

// Transformed, a square is 36 rows of `channels` values, which lie `stride` apart in `points`.
// `side` is the filter's, 3 or 5.

void from_input(const float* image, const Square& square, float* points, size_t stride);
void from_filter(int64_t side, const float* filter, const Square& square, float* points,
                 size_t stride);
void from_output_grad(int64_t side, const float* image, const Square& square, float* points,
                      size_t stride);

/// `bias` may be null.
void to_output(int64_t side, const float* points, size_t stride, const float* bias,
               Activation activation, const Square& square, float* image);
void to_filter_grad(int64_t side, const float* points, size_t stride, const Square& square,
                    float* filter);

}  // namespace hansa::kernels::winograd
