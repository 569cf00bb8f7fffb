#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace hansa::kernels {

/// Reorders the axes of a dense array, as matrices whose rows are dense in the source and whose
/// columns are dense in the result. It only moves bits.
class Permutation {
 public:
  /// Axis `i` of the result is `order[i]` of `shape`. Nothing if the last axis stays the last, or
  /// the matrices would be too thin to gain from it.
  static std::optional<Permutation> of(std::span<const int64_t> shape,
                                       std::span<const int64_t> order);

  /// `out` must not overlap `x`.
  void run(const float* x, float* out) const;

 private:
  // Where each row starts in the source, and each column in the result.
  std::vector<size_t> rows_;
  std::vector<size_t> columns_;
  // Where each matrix starts in both.
  std::vector<size_t> sources_;
  std::vector<size_t> targets_;
};

}  // namespace hansa::kernels
