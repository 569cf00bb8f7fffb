#include "hansa/ops/string_table.h"

#include <algorithm>
#include <numeric>

#include "hansa/base/random.h"
#include "hansa/tensor/tensor.h"

namespace hansa::internal {
namespace {

constexpr int64_t kModulus = StringTable::kModulus;
enum Column { kInsertions, kChecksum, kLength, kFirstBytes };

int64_t reduced(int64_t number) { return (number % kModulus + kModulus) % kModulus; }

/// By Fermat's little theorem.
int64_t inverse(int64_t number) {
  int64_t result = 1;
  for (int64_t power = kModulus - 2; power > 0; power /= 2) {
    if (power % 2 == 1) result = result * number % kModulus;
    number = number * number % kModulus;
  }
  return result;
}

}  // namespace

StringTable::StringTable(int64_t repetitions, int64_t part_cells, int64_t max_bytes, uint64_t seed)
    : repetitions_(repetitions), part_cells_(part_cells), max_bytes_(max_bytes), seed_(seed) {
  if (std::min({repetitions, part_cells, max_bytes}) < 1 || max_bytes >= kModulus) {
    throw ValueError("a table cannot have {} parts of {} cells, for strings of {} bytes",
                     repetitions, part_cells, max_bytes);
  }
  width_ = kFirstBytes + (max_bytes + 2) / 3;
  check_tensor_size(DType::kInt64, {repetitions, part_cells, width_});
}

std::vector<int64_t> StringTable::cells_of(const std::string& text) const {
  const uint64_t hash = derive_key(seed_, text);
  std::vector<int64_t> cells(repetitions_);
  for (int64_t part = 0; part < repetitions_; ++part)
    cells[part] = part * part_cells_ + static_cast<int64_t>(derive_key(hash, part) % part_cells_);
  return cells;
}

std::vector<int64_t> StringTable::key_of(const std::string& text) const {
  std::vector<int64_t> key(width_);
  key[kInsertions] = 1;
  key[kChecksum] = static_cast<int64_t>(derive_key(seed_, text) % kModulus);
  key[kLength] = std::ssize(text);
  for (size_t i = 0; i < text.size(); ++i)
    key[kFirstBytes + i / 3] |= int64_t{static_cast<unsigned char>(text[i])} << (8 * (i % 3));
  return key;
}

bool StringTable::read_key(std::span<const int64_t> row, std::string& text) const {
  if (row[kInsertions] == 0) return false;
  const int64_t divisor = inverse(row[kInsertions]);
  std::vector<int64_t> key(row.begin(), row.end());
  for (int64_t& field : key) field = field * divisor % kModulus;
  if (key[kLength] > max_bytes_) return false;
  text.resize(key[kLength]);
  for (size_t i = 0; i < text.size(); ++i)
    text[i] = static_cast<char>(key[kFirstBytes + i / 3] >> (8 * (i % 3)));
  return key == key_of(text);
}

void StringTable::insert(const Entry& entry, std::span<int64_t> keys,
                         std::span<int64_t> counts) const {
  if (std::ssize(entry.text) > max_bytes_) {
    throw ExecutionError("a string of {} bytes does not fit a table for {}", entry.text.size(),
                         max_bytes_);
  }
  const std::vector<int64_t> key = key_of(entry.text);
  for (const int64_t cell : cells_of(entry.text)) {
    const std::span<int64_t> row = keys.subspan(cell * width_, width_);
    for (size_t i = 0; i < row.size(); ++i) row[i] = reduced(row[i] + entry.insertions * key[i]);
    // Counts wrap, as the sums of tables do.
    const auto count = static_cast<uint64_t>(entry.count);
    counts[cell] = static_cast<int64_t>(counts[cell] + (entry.insertions < 0 ? -count : count));
  }
}

std::vector<StringTable::Entry> StringTable::decode(std::span<int64_t> keys,
                                                    std::span<int64_t> counts) const {
  for (int64_t& field : keys) field = reduced(field);
  std::vector<int64_t> pending(counts.size());
  std::iota(pending.begin(), pending.end(), 0);
  std::vector<Entry> entries;
  // Each entry empties a cell for good, unless the table is no sum of insertions.
  for (std::string text; !pending.empty() && entries.size() < counts.size();) {
    const int64_t cell = pending.back();
    pending.pop_back();
    const std::span<const int64_t> row = keys.subspan(cell * width_, width_);
    if (!read_key(row, text)) continue;
    const std::vector<int64_t> cells = cells_of(text);
    if (cells[cell / part_cells_] != cell) continue;
    entries.push_back({text, row[kInsertions], counts[cell]});
    insert({text, -row[kInsertions], counts[cell]}, keys, counts);
    pending.insert(pending.end(), cells.begin(), cells.end());
  }
  std::ranges::sort(entries, {}, &Entry::text);
  return entries;
}

int64_t StringTable::insertions(std::span<const int64_t> keys) const {
  int64_t total = 0;
  for (int64_t cell = 0; cell < part_cells_; ++cell) total += keys[cell * width_ + kInsertions];
  return total;
}

}  // namespace hansa::internal
