// The innermost loop of a packed product. It is all that differs between instruction sets.
#pragma once

#include <cstddef>
#include <optional>

namespace hansa::kernels {

/// A word has 32 bits: one term of a sum as a float, or two as bfloat16, the earlier one low.
inline constexpr size_t kWordGroup = 16;

struct TileKernel {
  size_t rows = 0;
  size_t columns = 0;
  size_t terms_per_word = 1;
  /// `words` is a positive multiple of it. It divides `kWordGroup`.
  size_t word_step = 1;
  /// `a` is [group of words][row][word of the group], and `b` is [word][column]. Stores the rows of
  /// their product, `stride` apart.
  void (*run)(const float* a, const float* b, size_t words, float* sums, size_t stride) = nullptr;
  /// If set, a thread calls these before and after its runs.
  void (*enter)() = nullptr;
  void (*leave)() = nullptr;
};

class TileSession {
 public:
  explicit TileSession(const TileKernel& tile) : leave_(tile.leave) {
    if (tile.enter != nullptr) tile.enter();
  }
  ~TileSession() {
    if (leave_ != nullptr) leave_();
  }
  TileSession(const TileSession&) = delete;
  TileSession& operator=(const TileSession&) = delete;

 private:
  void (*leave_)();
};

TileKernel float_tile();
/// On AMX or AVX512-BF16, if this CPU has either.
std::optional<TileKernel> bfloat16_tile();

inline TileKernel best_tile(bool in_bfloat16) {
  const std::optional<TileKernel> narrow = in_bfloat16 ? bfloat16_tile() : std::nullopt;
  return narrow ? *narrow : float_tile();
}

}  // namespace hansa::kernels
