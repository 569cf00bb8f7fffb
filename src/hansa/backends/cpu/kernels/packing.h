// Turns lines of an operand into the words of a `TileKernel`.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// Where a line of words goes: `count` pieces of `width` words, `stride` apart. The width is a
/// multiple of a vector's lanes. What the line leaves of them is set to zero.
struct Pieces {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  size_t stride = 0;
};

struct Packing {
  /// From a line of `count` terms of one sum.
  void (*along)(const void* line, size_t count, const Pieces& to);
  /// From a line with one term of `count` sums. A word of two terms also takes `next`, which is
  /// null for zeros.
  void (*across)(const void* line, const void* next, size_t count, const Pieces& to);
};

/// `is_narrow` says that the lines hold bfloat16, and `rounds` that float32 is rounded to it, as it
/// always is for two terms a word.
Packing packing_for(bool is_narrow, bool rounds, size_t terms_per_word);

}  // namespace hansa::kernels
