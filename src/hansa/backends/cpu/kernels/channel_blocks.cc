#include "hansa/backends/cpu/kernels/channel_blocks.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/channel_blocks.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A walk down a column keeps its channels' constants and sums in registers. This many rows stay in
// the first-level cache until the next column, and keep the chains of rounding errors short.
constexpr size_t kWalk = 32;

// It takes a whole cache line of each row.
constexpr size_t kAbreast = kLanes == 8 ? 2 : 1;

template <size_t kCount>
using Count = std::integral_constant<size_t, kCount>;

/// Calls `body(first row, end row, column, lanes, count)` for `count` vectors side by side.
template <typename Body>
HWY_INLINE void for_each_walk(const PixelBlock block, const Body& body) {
  for (size_t first = 0; first < block.rows; first += kWalk) {
    const size_t end = std::min(first + kWalk, block.rows);
    size_t column = 0;
    for (; column + kAbreast * kLanes <= block.width; column += kAbreast * kLanes)
      body(first, end, column, Whole(), Count<kAbreast>());
    if (kAbreast > 1 && column + kLanes <= block.width) {
      body(first, end, column, Whole(), Count<1>());
      column += kLanes;
    }
    if (column < block.width) body(first, end, column, Part(block.width - column), Count<1>());
  }
}

/// A missing bound is NaN, with which every comparison fails.
class Bounds {
 public:
  HWY_INLINE explicit Bounds(Clamp clamp)
      : low_(splat(clamp == Clamp::kNone ? kMissing : 0)),
        high_(splat(clamp == Clamp::kRelu6 ? 6 : kMissing)) {}

  HWY_INLINE Vector clamp(Vector x) const {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // These instructions give their second operand if either is NaN.
    return hn::Min(high_, hn::Max(low_, x));
#else
    return hn::IfThenElse(hn::Gt(x, high_), high_, hn::IfThenElse(hn::Lt(x, low_), low_, x));
#endif
  }

  /// Needs a lower bound.
  HWY_INLINE Vector pass(Vector grad, Vector y) const {
    return hn::IfThenElseZero(hn::AndNot(hn::Ge(y, high_), hn::Gt(y, low_)), grad);
  }

 private:
  static constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

  Vector low_;
  Vector high_;
};

struct Constants {
  template <typename Lanes>
  HWY_INLINE void read(const float* table, size_t channel, size_t channels, const Lanes& lanes) {
    center = offset = zeros();
    scale = factor = splat(1);
    if (table == nullptr) return;
    center = lanes.load(table + kCenter * channels + channel);
    scale = lanes.load(table + kScale * channels + channel);
    offset = lanes.load(table + kOffset * channels + channel);
    factor = lanes.load(table + kFactor * channels + channel);
  }

  Vector center;
  Vector scale;
  Vector offset;
  Vector factor;
};

template <bool kAdds, bool kClamps>
HWY_INLINE void map_as(const PixelBlock block, const PixelMap map, Lines<const float> from,
                       Lines<float> to) {
  const Bounds bounds(map.clamp);
  const Lines<const float> addend = lines_of(map.addend, block);
  const auto walk = [&](size_t first, size_t end, size_t column, auto lanes, auto count) HWY_ATTR {
    Constants own[count.value];
    HANSA_UNROLL
    for (size_t v = 0; v < count.value; ++v)
      own[v].read(map.table, block.channel + column + v * kLanes, block.channels, lanes);
    for (size_t row = first; row < end; ++row) {
      HANSA_UNROLL
      for (size_t v = 0; v < count.value; ++v) {
        const size_t at = column + v * kLanes;
        const Vector x = lanes.load(from.data + row * from.stride + at);
        Vector y = hn::MulAdd(hn::Sub(x, own[v].center), own[v].scale, own[v].offset);
        if constexpr (kAdds)
          y = hn::MulAdd(lanes.load(addend.data + row * addend.stride + at), own[v].factor, y);
        lanes.store(kClamps ? bounds.clamp(y) : y, to.data + row * to.stride + at);
      }
    }
  };
  for_each_walk(block, walk);
}

HWY_FLATTEN void map_loop(const PixelBlock& block, const PixelMap& map, Lines<const float> from,
                          Lines<float> to) {
  if (map.addend == nullptr) return map_as<false, true>(block, map, from, to);
  if (map.clamp == Clamp::kNone) return map_as<true, false>(block, map, from, to);
  map_as<true, true>(block, map, from, to);
}

/// For each of the vectors, folds `step(sum, row, vector)` over the rows, in several chains.
template <size_t kCount, typename Step>
HWY_INLINE void sum_down(size_t row, size_t end, Vector (&sums)[kCount], const Step& step) {
  constexpr size_t kRows = 4 / kCount;
  Vector chains[4] = {zeros(), zeros(), zeros(), zeros()};
  for (; row + kRows <= end; row += kRows) {
    HANSA_UNROLL
    for (size_t i = 0; i < 4; ++i) chains[i] = step(chains[i], row + i / kCount, i % kCount);
  }
  for (; row < end; ++row) {
    HANSA_UNROLL
    for (size_t v = 0; v < kCount; ++v) chains[v] = step(chains[v], row, v);
  }
  HANSA_UNROLL
  for (size_t i = 0; i < 4; ++i)
    sums[i % kCount] = i < kCount ? chains[i] : hn::Add(sums[i % kCount], chains[i]);
}

// Each walk is measured about its own mean, and joined to the others by Chan's rule.
HWY_FLATTEN void measure_loop(const PixelBlock& given, Lines<const float> from, Lines<float> to,
                              size_t seen, float* moments) {
  const PixelBlock block = given;
  const auto walk = [&](size_t first, size_t end, size_t column, auto lanes, auto count) HWY_ATTR {
    const auto at = [&](size_t row, size_t v) HWY_ATTR {
      return lanes.load(from.data + row * from.stride + column + v * kLanes);
    };
    const auto rows = static_cast<float>(end - first), before = static_cast<float>(seen + first);
    Vector mean[count.value], squares[count.value];
    sum_down(first, end, mean, [&](Vector sum, size_t row, size_t v) HWY_ATTR {
      const Vector x = at(row, v);
      if (to.data != nullptr) lanes.store(x, to.data + row * to.stride + column + v * kLanes);
      return hn::Add(sum, x);
    });
    HANSA_UNROLL
    for (size_t v = 0; v < count.value; ++v) mean[v] = hn::Div(mean[v], splat(rows));
    sum_down(first, end, squares, [&](Vector sum, size_t row, size_t v) HWY_ATTR {
      const Vector deviation = hn::Sub(at(row, v), mean[v]);
      return hn::MulAdd(deviation, deviation, sum);
    });
    HANSA_UNROLL
    for (size_t v = 0; v < count.value; ++v) {
      float* const means = moments + block.channel + column + v * kLanes;
      float* const spreads = means + block.channels;
      const Vector old = lanes.load(means), gap = hn::Sub(mean[v], old);
      const Vector step = hn::Mul(gap, splat(rows / (before + rows)));
      const Vector spread = hn::MulAdd(hn::Mul(gap, splat(before)), step, squares[v]);
      lanes.store(hn::Add(old, step), means);
      lanes.store(hn::Add(lanes.load(spreads), spread), spreads);
    }
  };
  for_each_walk(block, walk);
}

/// `kIsPlain` says that there is a clamp and a place to store, and no further tensor.
template <bool kIsPlain>
HWY_INLINE void gate_as(const PixelBlock block, const Gate gate, Lines<const float> from,
                        Lines<float> to, float* sums) {
  const Bounds bounds(gate.clamp);
  const auto walk = [&](size_t first, size_t end, size_t column, auto lanes, auto count) HWY_ATTR {
    Constants own[count.value];
    Vector total[count.value], moment[count.value];
    HANSA_UNROLL
    for (size_t v = 0; v < count.value; ++v) {
      own[v].read(gate.table, block.channel + column + v * kLanes, block.channels, lanes);
      total[v] = moment[v] = zeros();
    }
    for (size_t row = first; row < end; ++row) {
      HANSA_UNROLL
      for (size_t v = 0; v < count.value; ++v) {
        const size_t place = column + v * kLanes,
                     at = block.offset() + row * block.channels + place;
        const Vector centered = hn::Sub(lanes.load(gate.x + at), own[v].center);
        Vector grad = lanes.load(from.data + row * from.stride + place);
        if (!kIsPlain && gate.addend != nullptr) grad = hn::Add(grad, lanes.load(gate.addend + at));
        if (!kIsPlain && gate.clamped != nullptr) {
          grad = bounds.pass(grad, lanes.load(gate.clamped + at));
        } else if (kIsPlain || gate.clamp != Clamp::kNone) {
          grad = bounds.pass(grad, hn::MulAdd(centered, own[v].scale, own[v].offset));
        }
        if (kIsPlain || to.data != nullptr) lanes.store(grad, to.data + row * to.stride + place);
        total[v] = hn::Add(total[v], grad);
        moment[v] = hn::MulAdd(grad, centered, moment[v]);
      }
    }
    HANSA_UNROLL
    for (size_t v = 0; v < count.value; ++v) {
      float* const totals = sums + block.channel + column + v * kLanes;
      lanes.store(hn::Add(total[v], lanes.load(totals)), totals);
      lanes.store(hn::Add(moment[v], lanes.load(totals + block.channels)), totals + block.channels);
    }
  };
  for_each_walk(block, walk);
}

HWY_FLATTEN void gate_loop(const PixelBlock& block, const Gate& gate, Lines<const float> from,
                           Lines<float> to, float* sums) {
  const bool is_plain = gate.clamp != Clamp::kNone && to.data != nullptr &&
                        gate.clamped == nullptr && gate.addend == nullptr;
  is_plain ? gate_as<true>(block, gate, from, to, sums)
           : gate_as<false>(block, gate, from, to, sums);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(map_loop);
HWY_EXPORT(measure_loop);
HWY_EXPORT(gate_loop);

void map_block(const PixelBlock& block, const PixelMap& map, Lines<const float> from,
               Lines<float> to) {
  HWY_DYNAMIC_DISPATCH(map_loop)(block, map, from, to);
}

void measure_block(const PixelBlock& block, Lines<const float> from, Lines<float> to, size_t seen,
                   float* moments) {
  HWY_DYNAMIC_DISPATCH(measure_loop)(block, from, to, seen, moments);
}

void gate_block(const PixelBlock& block, const Gate& gate, Lines<const float> from, Lines<float> to,
                float* sums) {
  HWY_DYNAMIC_DISPATCH(gate_loop)(block, gate, from, to, sums);
}

}  // namespace hansa::kernels
#endif
