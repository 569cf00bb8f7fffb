// Internal. Where the counts of `ranking.h` lie: what the graph that counts and the op that reads
// them must agree on.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "hansa/tensor/shape.h"

namespace hansa::internal {

/// An item is twice a key, plus one for a positive.
inline constexpr int kItemBits = 33;

/// The square of an affine function, modulo a prime. No step passes 2^63.
struct ItemHash {
  int64_t operator()(int64_t item) const {
    const int64_t mixed = (item * factor + offset) % prime;
    return mixed * mixed % prime;
  }

  int64_t factor;
  int64_t offset;
  int64_t prime;
};

/// An item has a slot in each of these tables.
inline constexpr std::array<ItemHash, 3> kSlotHashes = {{{402653189, 12582917, 2147483647},
                                                         {314159269, 50331653, 2147483629},
                                                         {271828183, 25165843, 2147483587}}};
inline constexpr ItemHash kCheckHash = {161803399, 6291469, 2147483579};

struct RankingLayout {
  /// The more columns there are, the less room each has.
  explicit RankingLayout(int64_t count) : columns(count) {
    const auto column_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
    const int bits = std::clamp(17 - column_bits, 12 - column_bits / 4, 15);
    cells = int64_t{1} << bits;
    slots = cells / 4;
    for (int shift = 32 - bits; shift > 1; shift -= 4) shifts.push_back(shift);
    shifts.push_back(0);
    // With a power of two, all round numbers would share their cells.
    periods.assign(shifts.size(), (cells * 9 / 20) | 1);
    periods[0] = cells / 2;
  }

  /// By column, table and slot: the number of items, their sum, and the sum of their `kCheckHash`.
  Shape slots_shape() const { return {columns * std::ssize(kSlotHashes) * slots, 3}; }
  /// By column, histogram and cell: the negatives, then the positives.
  Shape bins_shape() const { return {columns * std::ssize(shifts) * cells * 2}; }

  int64_t columns;
  /// Of one histogram. Negative scores wrap around in the first half, and the others in the second.
  int64_t cells;
  /// Of one table.
  int64_t slots;
  /// How many low bits of a key each histogram leaves out.
  std::vector<int64_t> shifts;
  /// After how many bins each wraps around.
  std::vector<int64_t> periods;
};

}  // namespace hansa::internal
