// What the light convolutions share: how a block comes in and goes out.
#pragma once

#include <array>
#include <cstdint>

#include "hansa/backends/cpu/kernels/band_totals.h"
#include "hansa/backends/cpu/kernels/light_conv.h"

namespace hansa::kernels {

inline void read_block(const PixelBlock& block, const Mapped& from, Lines<float> to) {
  map_block(block, from.map, lines_of(from.x, block), to);
}

inline void write_output(const LightForward& args, const PixelBlock& block, Lines<const float> from,
                         BandTotals& totals, size_t band) {
  if (args.moments != nullptr) return totals.measure(band, block, from, args.output);
  map_block(block, args.finish, from, lines_of(args.output, block));
}

inline void write_input_grad(const LightBackward& args, const PixelBlock& block,
                             Lines<const float> from, BandTotals& totals, size_t band) {
  if (args.sums == nullptr) return map_block(block, {}, from, lines_of(args.input_grad, block));
  const auto& [x, map] = args.input;
  totals.gate(band, block, {x, map.table, map.clamp}, from, args.input_grad);
}

/// The memory of the next block, which the arithmetic on this one fetches, `step` bytes at each of
/// its steps. Addresses are integers, since they run a little past their arrays.
class NextBlock {
 public:
  /// Skips a null tensor.
  void add(const float* tensor, size_t first, size_t end) {
    if (tensor == nullptr || first >= end) return;
    ranges_[count_++] = {reinterpret_cast<uintptr_t>(tensor + first),
                         reinterpret_cast<uintptr_t>(tensor + end)};
    bytes_ += (end - first) * sizeof(float);
  }

  /// Comes after all `add`s.
  void spread(size_t steps, size_t longest) {
    step = std::min(longest, 1 + bytes_ * 9 / 8 / std::max<size_t>(steps, 1));
    turn();
  }

  /// Goes on to the next tensor, if `address` has passed one. Call it every so often.
  void turn() {
    if (address < end_) return;
    if (next_ < count_) {
      std::tie(address, end_) = ranges_[next_++];
    } else {
      address = reinterpret_cast<uintptr_t>(this);
      end_ = UINTPTR_MAX;
      step = 0;
    }
  }

  static void fetch(uintptr_t at) { __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2); }

  uintptr_t address = 0;
  size_t step = 0;

 private:
  std::array<std::pair<uintptr_t, uintptr_t>, 4> ranges_{};
  size_t count_ = 0;
  size_t next_ = 0;
  size_t bytes_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace hansa::kernels
