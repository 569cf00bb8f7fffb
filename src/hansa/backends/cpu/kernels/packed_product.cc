#include "hansa/backends/cpu/kernels/packed_product.h"

#include <algorithm>
#include <span>
#include <vector>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/packing.h"
#include "hansa/backends/cpu/kernels/tile_kernel.h"
#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/backends/cpu/kernels/workspace.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

// A block of `b` stays in the second-level cache while the packed rows of `a` pass it.
constexpr size_t kMostWords = 768;
constexpr size_t kMostRows = 1024;
constexpr size_t kBlockWords = 48 * 1024;
constexpr size_t kMostBlockColumns = 256;
constexpr size_t kCacheLine = 64;

using Indices = std::span<const size_t>;

constexpr size_t parts_of(size_t count, size_t size) { return (count + size - 1) / size; }
constexpr size_t round_up(size_t count, size_t step) { return parts_of(count, step) * step; }

/// Brings the source of the next block into the cache, a little before each tile.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const Matrix& start, size_t lines, size_t length, size_t steps)
      : line_(static_cast<const char*>(start.data)),
        stride_(start.stride * (start.is_narrow ? 2 : 4)),
        length_(length * (start.is_narrow ? 2 : 4)),
        lines_(lines),
        per_step_(parts_of(lines * parts_of(length_, kCacheLine), steps)) {}

  void step() {
    for (size_t count = 0; count < per_step_ && lines_ > 0; ++count) {
      __builtin_prefetch(line_ + at_, 0, 2);
      if ((at_ += kCacheLine) < length_) continue;
      at_ = 0;
      if (--lines_ > 0) line_ += stride_;
    }
  }

 private:
  const char* line_ = nullptr;
  size_t stride_ = 0;
  size_t length_ = 0;
  size_t lines_ = 0;
  size_t per_step_ = 0;
  size_t at_ = 0;
};

/// Some rows of the result, and some terms of their sums. What runs along a line is consecutive.
class Slab {
 public:
  Slab(const PackedProduct& product, const TileKernel& tile, Indices rows, Indices terms,
       bool is_first, bool is_last)
      : p_(product),
        tile_(tile),
        rows_(rows),
        terms_(terms),
        is_first_(is_first),
        is_last_(is_last),
        words_(round_up(parts_of(terms.size(), tile.terms_per_word), tile.word_step)),
        strip_words_(round_up(words_, kWordGroup) * tile.rows),
        // A line that is packed across panels would otherwise fall into one set of the cache.
        panel_words_((words_ + 1) * tile.columns),
        strips_(parts_of(rows.size(), tile.rows)),
        a_(strips_ * strip_words_) {}

  void run() {
    share(strips_, 1 + 20'000 / strip_words_, 1,
          [&](size_t first, size_t count) { pack_a(first, count); });
    share(p_.n, fewest_shared(rows_.size() * terms_.size()), tile_.columns,
          [&](size_t first, size_t count) { multiply_columns(first, count); });
  }

 private:
  Packing packing(const Matrix& x) const {
    return packing_for(x.is_narrow, p_.in_bfloat16, tile_.terms_per_word);
  }

  /// For an operand whose lines are terms: one word of each of `count` rows or columns.
  template <typename Line>
  void pack_word(const Line& line_of, const Packing& how, size_t word, size_t count,
                 const Pieces& to) const {
    const size_t term = word * tile_.terms_per_word;
    const auto line = [&](size_t half) -> const void* {
      const bool exists = half < tile_.terms_per_word && term + half < terms_.size();
      return exists ? line_of(terms_[term + half], half) : nullptr;
    };
    how.across(line(0), line(1), term < terms_.size() ? count : 0, to);
  }

  void pack_a(size_t first_strip, size_t strips) {
    const Packing how = packing(p_.a);
    const size_t first = first_strip * tile_.rows, count = strips * tile_.rows;
    const size_t group_words = tile_.rows * kWordGroup;
    const size_t length = p_.a.transposed ? std::min(count, rows_.size() - first) : terms_.size();
    const size_t start = p_.a.transposed ? rows_[first] : terms_[0];
    const Workspace gathered(p_.gather_a ? 2 * length : 0);
    const auto line_of = [&](size_t line, size_t half) {
      return p_.gather_a ? p_.gather_a(line, start, length, gathered.data() + half * length)
                         : p_.a.from(line, start).data;
    };
    if (!p_.a.transposed) {
      for (size_t row = first; row < first + count; ++row) {
        const Pieces to{a_.data() + row / tile_.rows * strip_words_ + row % tile_.rows * kWordGroup,
                        parts_of(words_, kWordGroup), kWordGroup, group_words};
        const bool exists = row < rows_.size();
        how.along(exists ? line_of(rows_[row], 0) : nullptr, exists ? length : 0, to);
      }
      return;
    }
    const size_t width = round_up(count, kWordGroup);
    const Workspace lines(kWordGroup * width);
    for (size_t group = 0; group < parts_of(words_, kWordGroup); ++group) {
      for (size_t word = 0; word < kWordGroup; ++word) {
        pack_word(line_of, how, group * kWordGroup + word, length,
                  {lines.data() + word * width, 1, width});
      }
      for (size_t strip = 0; strip < strips; ++strip) {
        transpose(lines.data() + strip * tile_.rows, kWordGroup, tile_.rows, width,
                  a_.data() + (first_strip + strip) * strip_words_ + group * group_words,
                  kWordGroup);
      }
    }
  }

  void pack_b(size_t first, size_t count, float* block, float* lines) const {
    const Packing how = packing(p_.b);
    const size_t width = tile_.columns, panels = parts_of(count, width);
    if (!p_.b.transposed) {
      const auto line_of = [&](size_t line, size_t) { return p_.b.from(line, first).data; };
      for (size_t word = 0; word < words_; ++word)
        pack_word(line_of, how, word, count, {block + word * width, panels, width, panel_words_});
      return;
    }
    const size_t length = round_up(words_, kWordGroup);
    for (size_t panel = 0; panel < panels; ++panel) {
      for (size_t line = 0; line < width; ++line) {
        const size_t column = panel * width + line;
        how.along(column < count ? p_.b.from(first + column, terms_[0]).data : nullptr,
                  column < count ? terms_.size() : 0,
                  {lines + line * (length + kWordGroup), 1, length});
      }
      transpose(lines, width, words_, length + kWordGroup, block + panel * panel_words_, width);
    }
  }

  Lookahead look_at(size_t first, size_t count, size_t steps) const {
    if (count == 0) return {};
    if (p_.b.transposed) return {p_.b.from(first, terms_[0]), count, terms_.size(), steps};
    return {p_.b.from(terms_[0], first), terms_.back() + 1 - terms_[0], count, steps};
  }

  void multiply_columns(size_t begin, size_t count) const {
    const size_t width = tile_.columns, end = begin + count;
    const size_t most = std::clamp(kBlockWords / words_, 2 * width, kMostBlockColumns) / width;
    const Workspace block(most * panel_words_);
    const Workspace lines(p_.b.transposed ? width * (words_ + 2 * kWordGroup) : 0);
    const Workspace sums(tile_.rows * most * width);
    const EvenSplit blocks(parts_of(count, width), most);
    const TileSession session(tile_);
    for (size_t part = 0, first = begin; part < blocks.parts(); ++part) {
      const size_t panels = blocks.size(part), columns = std::min(panels * width, end - first);
      pack_b(first, columns, block.data(), lines.data());
      const size_t next = first + columns;
      const GemmArgs args = finishing(first);
      Lookahead ahead = look_at(next, std::min(columns, end - next), strips_ * panels);
      for (size_t strip = 0; strip < strips_; ++strip) {
        const Indices rows = rows_.subspan(strip * tile_.rows)
                                 .first(std::min(tile_.rows, rows_.size() - strip * tile_.rows));
        for (size_t panel = 0; panel < panels; ++panel) {
          ahead.step();
          prefetch_results(rows, first + panel * width);
          tile_.run(a_.data() + strip * strip_words_, block.data() + panel * panel_words_, words_,
                    sums.data() + panel * width, most * width);
        }
        finish_gemm({sums.data(), rows.size(), columns, most * width, p_.out_stride, rows.data()},
                    args);
      }
      first = next;
    }
  }

  void prefetch_results(Indices rows, size_t column) const {
    const float* base = is_first_ && p_.args.addend != nullptr ? p_.args.addend : p_.args.out;
    const size_t end = std::min(column + tile_.columns, p_.n);
    for (const size_t row : rows) {
      for (size_t at = column; at < end; at += kCacheLine / sizeof(float))
        __builtin_prefetch(base + row * p_.out_stride + at, 1, 2);
    }
  }

  GemmArgs finishing(size_t column) const {
    const GemmArgs& all = p_.args;
    const float* addend = is_first_ ? all.addend : all.out;
    return {.out = all.out + column,
            .alpha = all.alpha,
            .addend = addend == nullptr ? nullptr : addend + column,
            .bias = is_last_ && all.bias != nullptr ? all.bias + column : nullptr,
            .activation = is_last_ ? all.activation : Activation::kNone};
  }

  const PackedProduct& p_;
  const TileKernel& tile_;
  Indices rows_;
  Indices terms_;
  bool is_first_;
  bool is_last_;
  size_t words_;
  size_t strip_words_;
  size_t panel_words_;
  size_t strips_;
  Workspace a_;
};

std::vector<size_t> chosen(size_t count, const bool* live) {
  std::vector<size_t> indices;
  indices.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    if (live == nullptr || live[index]) indices.push_back(index);
  }
  return indices;
}

/// Calls `body(part, is_first, is_last)` on parts of at most `limit`, cut at multiples of `step`.
template <typename Body>
void for_each_part(Indices all, size_t step, size_t limit, const Body& body) {
  if (all.empty()) return;
  const EvenSplit split(parts_of(all.size(), step), limit / step);
  for (size_t part = 0; part < split.parts(); ++part) {
    const size_t size = std::min(split.size(part) * step, all.size());
    body(all.first(size), part == 0, part + 1 == split.parts());
    all = all.subspan(size);
  }
}

/// The rows that have no term, given those that have.
void finish_empty_rows(const PackedProduct& p, Indices others) {
  if (others.size() == p.m) return;
  const std::vector<float> zeros(p.n);
  for (size_t row = 0; row < p.m; ++row) {
    if (!others.empty() && others.front() == row) {
      others = others.subspan(1);
      continue;
    }
    finish_gemm({zeros.data(), 1, p.n, 0, p.out_stride, &row}, p.args);
  }
}

}  // namespace

void multiply_packed(const PackedProduct& p, const TileKernel* tile) {
  if (p.n == 0) return;
  const TileKernel kernel = tile != nullptr ? *tile : best_tile(p.in_bfloat16);
  const std::vector<size_t> terms = chosen(p.k, p.a.transposed ? p.args.live : nullptr);
  const std::vector<size_t> rows =
      chosen(terms.empty() ? 0 : p.m, p.a.transposed ? nullptr : p.args.live);
  finish_empty_rows(p, rows);
  const size_t per_word = kernel.terms_per_word;
  for_each_part(rows, kernel.rows, kMostRows, [&](Indices some_rows, bool, bool) {
    for_each_part(terms, kWordGroup * per_word, kMostWords * per_word,
                  [&](Indices some_terms, bool is_first, bool is_last) {
                    Slab(p, kernel, some_rows, some_terms, is_first, is_last).run();
                  });
  });
}

}  // namespace hansa::kernels
