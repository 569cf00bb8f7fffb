#include "hansa/backends/cpu/kernels/permutation.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/transpose.h"

namespace hansa::kernels {
namespace {

/// A side gains axes until it fills a few cache lines.
constexpr size_t kEnough = 64;
constexpr size_t kLongestTable = size_t{1} << 18;

struct Axis {
  size_t size = 1;
  size_t source = 0;
  size_t target = 0;
};

size_t size_of(const std::vector<Axis>& axes) {
  size_t size = 1;
  for (const Axis& axis : axes) size *= axis.size;
  return size;
}

/// Of each combination of indices, of which the first axis's changes fastest.
std::vector<size_t> offsets_of(const std::vector<Axis>& axes, size_t Axis::*stride) {
  std::vector<size_t> offsets = {0};
  offsets.reserve(size_of(axes));
  for (const Axis& axis : axes) {
    const size_t inner = offsets.size();
    for (size_t index = inner; index < inner * axis.size; ++index)
      offsets.push_back(offsets[index - inner] + axis.*stride);
  }
  return offsets;
}

}  // namespace

std::optional<Permutation> Permutation::of(std::span<const int64_t> shape,
                                           std::span<const int64_t> order) {
  std::vector<Axis> rest(shape.size());
  size_t source = 1;
  size_t target = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    rest[axis].size = shape[axis];
    rest[axis].source = source;
    rest[order[axis]].target = target;
    source *= shape[axis];
    target *= shape[order[axis]];
  }
  std::erase_if(rest, [](const Axis& axis) { return axis.size == 1; });
  if (source == 0 || rest.empty() || rest.back().target == 1) return std::nullopt;
  const auto extend = [&](std::vector<Axis>& side, size_t Axis::*stride) {
    const auto next = std::ranges::find(rest, size_of(side), stride);
    if (next == rest.end() || size_of(side) >= kEnough) return false;
    side.push_back(*next);
    rest.erase(next);
    return true;
  };
  std::vector<Axis> rows;
  std::vector<Axis> columns;
  for (bool grows = true; grows;) {
    grows = extend(rows, &Axis::target);
    grows = extend(columns, &Axis::source) || grows;
  }
  if (std::min(size_of(rows), size_of(columns)) < kTransposedSide ||
      std::max({size_of(rows), size_of(columns), size_of(rest)}) > kLongestTable) {
    return std::nullopt;
  }
  std::ranges::reverse(rest);
  Permutation permutation;
  permutation.rows_ = offsets_of(rows, &Axis::source);
  permutation.columns_ = offsets_of(columns, &Axis::target);
  permutation.sources_ = offsets_of(rest, &Axis::source);
  permutation.targets_ = offsets_of(rest, &Axis::target);
  return permutation;
}

void Permutation::run(const float* x, float* out) const {
  for (size_t matrix = 0; matrix < sources_.size(); ++matrix)
    transpose_scattered(x + sources_[matrix], rows_, columns_, out + targets_[matrix]);
}

}  // namespace hansa::kernels
