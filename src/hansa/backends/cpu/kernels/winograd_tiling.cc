#include "hansa/backends/cpu/kernels/winograd_tiling.h"

#include <array>

namespace hansa::kernels::winograd {
namespace {

constexpr size_t kMostKeptFloats = 1 << 20;

}  // namespace

Range Grid::reached(Range tiles) const {
  const auto end_of = [&](int64_t count) {
    const int64_t bands = (count + width.tiles - 1) / width.tiles, within = bands % height.tiles;
    const int64_t lines = within == 0 ? 0 : height.first + (within - 1) * height.step + height.side;
    return static_cast<size_t>((bands / height.tiles * height.size + std::min(lines, height.size)) *
                               width.size * channels);
  };
  const size_t first = end_of(static_cast<int64_t>(tiles.first));
  return {first, end_of(static_cast<int64_t>(tiles.first + tiles.count)) - first};
}

Tiling::Tiling(const ConvShape& shape, Form form)
    : form(form), has_rim(false), rounds(shape.in_bfloat16) {
  const AxisMatrices down = matrices_of(form), across = matrices_of(width_rule(form));
  const auto& [batch, height, width, channels] = shape.window;
  input.channels = channels;
  output.channels = shape.filters;
  const auto cut = [&](const WindowAxis& axis, const AxisMatrices& matrices, Grid::Axis& in,
                       Grid::Axis& out) {
    const auto side = static_cast<int64_t>(matrices.input.columns);
    const auto outputs = static_cast<int64_t>(matrices.output.columns);
    const Interior interior(axis);
    const int64_t count = axis.stride == 1 ? interior.count : axis.output;
    const int64_t reach = (axis.output - 1) * axis.stride + axis.size - axis.pad_before;
    // The first and last outputs of eight points are the least precise, and so should not be those
    // whose windows hold padding.
    const bool is_padded = axis.pad_before > 0 || reach > axis.input;
    const int64_t spare = side == 8 && is_padded ? 2 : 0,
                  tiles = (count + spare + outputs - 1) / outputs;
    const int64_t first =
        interior.first - (spare > 0 ? std::min<int64_t>((tiles * outputs - count) / 2, 2) : 0);
    out = {axis.output, axis.output, first, outputs, outputs, tiles};
    in = {axis.input, std::min(axis.input, reach), out.first - axis.pad_before,
          side,       outputs * axis.stride,       out.tiles};
    has_rim = has_rim || count < axis.output;
  };
  cut(height, down, input.height, output.height);
  cut(width, across, input.width, output.width);
  tiles = batch * tiles_per_image();
  taps = height.size * width.size;
  const size_t rows = down.filter.rows, columns = across.filter.rows;
  for (size_t row = 0; row < down.input.rows; ++row) {
    for (size_t column = 0; column < across.input.rows; ++column)
      filter_points.push_back(std::min(row, rows - 1) * columns + std::min(column, columns - 1));
  }
  distinct_points = rows * columns;
  keeps_filter = distinct_points * channels * shape.filters <= kMostKeptFloats;
}

Chunk::Chunk(const Tiling& tiling, const Grid& grid, size_t most_tiles)
    : grid_(grid),
      rounds_(tiling.rounds),
      points_(tiling.points()),
      blocks_(parts_of(grid.channels, kBlock)),
      stride_(Points::stride_for(most_tiles * kBlock)) {}

size_t Chunk::channels(size_t block) const {
  return std::min(kBlock, grid_.channels - block * kBlock);
}

void Chunk::transform(ToPoints to_points, const float* images, const float* zeros, Range tiles,
                      float* data) const {
  std::array<const float*, kMostPoints> pixels;
  for (size_t row = 0; row < tiles.count; ++row) {
    grid_.locate(static_cast<int64_t>(tiles.first + row), images, zeros, pixels.data());
    for (size_t index = 0; index < blocks_; ++index) {
      to_points({pixels.data(), index * kBlock, channels(index)}, rounds_,
                block(data, index).data + row * kBlock, stride_);
    }
  }
}

}  // namespace hansa::kernels::winograd
