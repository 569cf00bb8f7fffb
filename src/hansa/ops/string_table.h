// Internal. An invertible Bloom lookup table (Goodrich and Mitzenmacher 2011) of strings and their
// counts. Tables of one layout add up, element by element, to the table of all their strings.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hansa/tensor/shape.h"

namespace hansa::internal {

class StringTable {
 public:
  /// A sum of keys may be taken modulo this prime.
  static constexpr int64_t kModulus = (int64_t{1} << 31) - 1;

  struct Entry {
    std::string text;
    /// How many times it was inserted.
    int64_t insertions;
    int64_t count;
  };

  /// A string goes into one cell of each of `repetitions` parts. Throws a `ValueError` for a size
  /// below one, or one that is too large.
  StringTable(int64_t repetitions, int64_t part_cells, int64_t max_bytes, uint64_t seed);

  /// A table is int64 keys of this shape, with a row per cell, and an int64 count per cell.
  Shape keys_shape() const { return {repetitions_ * part_cells_, width_}; }

  /// A negative number of insertions takes the string out. Throws an `ExecutionError` if it is too
  /// long.
  void insert(const Entry& entry, std::span<int64_t> keys, std::span<int64_t> counts) const;
  /// Takes out all that it can, and gives it in the strings' order.
  std::vector<Entry> decode(std::span<int64_t> keys, std::span<int64_t> counts) const;
  /// The insertions that are still in the table.
  int64_t insertions(std::span<const int64_t> keys) const;

 private:
  std::vector<int64_t> cells_of(const std::string& text) const;
  /// A one, a checksum, the length, and then the bytes in threes.
  std::vector<int64_t> key_of(const std::string& text) const;
  /// False unless the row is a multiple of one string's key.
  bool read_key(std::span<const int64_t> row, std::string& text) const;

  int64_t repetitions_;
  int64_t part_cells_;
  int64_t max_bytes_;
  int64_t width_;
  uint64_t seed_;
};

}  // namespace hansa::internal
