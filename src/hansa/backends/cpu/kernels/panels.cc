#include "hansa/backends/cpu/kernels/panels.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/tiles.h"
#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {

Panels::Panels(const float* matrix, size_t rows, size_t columns, bool transposed, float* memory)
    : data_(memory), rows_(rows), columns_(columns) {
  const size_t width = widest_tile();
  if (transposed) {
    for (size_t first = 0; first < columns; first += width)
      transpose(matrix + first * rows, std::min(width, columns - first), rows,
                memory + first * rows);
    return;
  }
  for (size_t row = 0; row < rows; ++row) {
    for (size_t first = 0; first < columns; first += width) {
      const size_t size = std::min(width, columns - first);
      std::copy_n(matrix + row * columns + first, size, memory + first * rows + row * size);
    }
  }
}

void Panels::multiply(const float* a, size_t count, const float* addend, float* out) {
  if (count == 0 || columns_ == 0) return;
  const size_t width = widest_tile();
  // Each product starts with the strips that the last one ended with. A matrix a little larger than
  // the cache would otherwise miss on every line.
  backwards_ = !backwards_;
  const auto multiply_strips = [&](size_t begin, size_t strips) {
    for (size_t index = 0; index < strips; ++index) {
      const size_t first = (begin + (backwards_ ? strips - 1 - index : index)) * width;
      const size_t size = std::min(width, columns_ - first);
      multiply_in_tiles({.args = {.a = a,
                                  .b = data_ + first * rows_,
                                  .out = out + first,
                                  .addend = addend == nullptr ? nullptr : addend + first},
                         .rows = count,
                         .columns = size,
                         .a_row_stride = rows_,
                         .out_row_stride = columns_,
                         .inner = {rows_, 1, size}});
    }
  };
  share((columns_ + width - 1) / width, fewest_shared(count * rows_ * width), 1, multiply_strips);
}

}  // namespace hansa::kernels
