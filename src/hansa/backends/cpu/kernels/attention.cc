#include "hansa/backends/cpu/kernels/attention.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/softmax.h"
#include "hansa/backends/cpu/kernels/tiles.h"
#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/backends/cpu/kernels/uniform.h"
#include "hansa/backends/cpu/kernels/workspace.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

using Span = AttentionMask::Span;

// More queries at a time would compute more of the scores that a causal mask hides.
constexpr size_t kBlock = 24;
constexpr size_t kLine = 16;

/// A stride that is an odd number of cache lines, so that a column does not fall into one set.
constexpr size_t stride_for(size_t count) { return ((count + kLine - 1) / kLine | 1) * kLine; }

/// One head's rows within a tensor.
template <typename T>
struct Rows {
  T* row(size_t index) const { return data + index * stride; }

  T* data;
  size_t stride;
};

template <typename T>
Rows<T> head_of(T* tensor, size_t example, size_t positions, size_t head, size_t heads,
                size_t width) {
  return {tensor + (example * positions * heads + head) * width, heads * width};
}

template <typename From>
void copy_rows(const Rows<From>& from, size_t count, size_t width, const Rows<float>& to) {
  for (size_t row = 0; row < count; ++row) std::copy_n(from.row(row), width, to.row(row));
}

struct Buffer : Rows<float> {
  Buffer(size_t rows, size_t width)
      : Rows{nullptr, stride_for(width)}, memory(rows * stride_for(width)) {
    data = memory.data();
  }
  Rows<float> from(size_t first, size_t column = 0) const { return {row(first) + column, stride}; }

  Workspace memory;
};

/// out = alpha * a * b, or that added to `out`. If `transposed`, the lines of `a` are its columns.
template <typename A>
void multiply(const Rows<A>& a, bool transposed, const Rows<float>& b, const Rows<float>& out,
              size_t m, size_t n, size_t k, float alpha, bool adds = false) {
  if (n == 0 || k == 0) {
    for (size_t row = 0; row < m && !adds; ++row) std::fill_n(out.row(row), n, 0.0F);
    return;
  }
  multiply_in_tiles({.args = {a.data, b.data, out.data, alpha, adds ? out.data : nullptr},
                     .rows = m,
                     .columns = n,
                     .a_row_stride = transposed ? 1 : a.stride,
                     .out_row_stride = out.stride,
                     .inner = {k, transposed ? a.stride : 1, b.stride}});
}

/// The work on one head of keys, and on the heads of queries that share it.
class Group {
 public:
  Group(const Attention& attention, const AttentionMask& mask)
      : a_(attention),
        s_(attention.shape),
        mask_(mask),
        keys_across_(s_.width, s_.keys),
        queries_(kBlock, s_.width),
        shares_(kBlock, s_.keys),
        draws_(a_.rate > 0 ? s_.keys + 4 * kLine : 0) {}

  void forward(size_t group, float* out) {
    const Buffer values(s_.keys, s_.value_width);
    start(group);
    copy_rows(of_keys(a_.values, s_.value_width), s_.keys, s_.value_width, values);
    for_each_block([&] {
      for (size_t row = 0; row < count_ && a_.rate > 0; ++row) drop(row, shares_, shares_);
      multiply(shares_, false, values.from(seen_.begin), of_block(out, s_.value_width), count_,
               s_.value_width, seen_.size(), 1);
    });
  }

  void backward(size_t group, const float* out_grad, const AttentionGradients& grads) {
    const size_t width = s_.width, value_width = s_.value_width;
    const Buffer keys(s_.keys, width), key_grads(s_.keys, width);
    const Buffer values_across(value_width, s_.keys), value_grads(s_.keys, value_width);
    const Buffer given(kBlock, value_width), slopes(kBlock, s_.keys);
    const Buffer dropped(a_.rate > 0 ? kBlock : 0, s_.keys);
    const Buffer& kept = a_.rate > 0 ? dropped : shares_;
    start(group);
    copy_rows(of_keys(a_.keys, width), s_.keys, width, keys);
    const Rows<const float> values = of_keys(a_.values, value_width);
    transpose(values.data, s_.keys, value_width, values.stride, values_across.data,
              values_across.stride);
    for (const Buffer* sums : {&key_grads, &value_grads})
      std::fill(sums->data, sums->row(s_.keys), 0.0F);
    for_each_block([&] {
      const size_t first = seen_.begin, size = seen_.size();
      if (size > 0) {
        for (size_t row = 0; row < count_ && a_.rate > 0; ++row) drop(row, shares_, kept);
        copy_rows(of_block(out_grad, value_width), count_, value_width, given);
        multiply(kept, true, given, value_grads.from(first), size, value_width, count_, 1, true);
        multiply(given, false, values_across.from(0, first), slopes, count_, size, value_width, 1);
        for (size_t row = 0; row < count_; ++row)
          softmax_backward(shares_.row(row), kept.row(row), size, slopes.row(row));
        multiply(slopes, true, queries_, key_grads.from(first), size, width, count_, a_.scale,
                 true);
      }
      multiply(slopes, false, keys.from(first), of_block(grads.queries, width), count_, width, size,
               a_.scale);
    });
    copy_rows(key_grads, s_.keys, width, of_keys(grads.keys, width));
    copy_rows(value_grads, s_.keys, value_width, of_keys(grads.values, value_width));
  }

 private:
  template <typename T>
  Rows<T> of_keys(T* tensor, size_t width) const {
    return head_of(tensor, example_, s_.keys, key_head_, s_.key_heads, width);
  }

  template <typename T>
  Rows<T> of_block(T* tensor, size_t width) const {
    const Rows<T> all = head_of(tensor, example_, s_.queries, head_, s_.heads, width);
    return {all.row(first_), all.stride};
  }

  void start(size_t group) {
    example_ = group / s_.key_heads;
    key_head_ = group % s_.key_heads;
    const Rows<const float> keys = of_keys(a_.keys, s_.width);
    transpose(keys.data, s_.keys, s_.width, keys.stride, keys_across_.data, keys_across_.stride);
  }

  Span span_of(size_t row) const {
    const bool is_live = a_.live == nullptr || a_.live[example_ * s_.queries + first_ + row];
    return is_live ? mask_.span(example_, head_, first_ + row) : Span();
  }

  /// Calls `body` with the block's queries, and their shares of the keys `seen_`, at hand.
  template <typename Body>
  void for_each_block(const Body& body) {
    const size_t sharers = s_.heads / s_.key_heads;
    for (head_ = key_head_ * sharers; head_ < (key_head_ + 1) * sharers; ++head_) {
      for (first_ = 0; first_ < s_.queries; first_ += kBlock) {
        count_ = std::min(kBlock, s_.queries - first_);
        find_seen();
        if (seen_.size() > 0) find_shares();
        body();
      }
    }
  }

  void find_seen() {
    seen_ = {};
    for (size_t row = 0; row < count_; ++row) {
      const Span own = span_of(row);
      if (own.size() == 0) continue;
      seen_ = {seen_.size() == 0 ? own.begin : std::min(seen_.begin, own.begin),
               std::max(seen_.end, own.end)};
    }
  }

  void find_shares() {
    copy_rows(of_block(a_.queries, s_.width), count_, s_.width, queries_);
    multiply(queries_, false, keys_across_.from(0, seen_.begin), shares_, count_, seen_.size(),
             s_.width, a_.scale);
    for (size_t row = 0; row < count_; ++row) {
      const Span own = span_of(row);
      float* const line = shares_.row(row);
      float* const scores = own.size() == 0 ? line : line + (own.begin - seen_.begin);
      if (own.size() > 0) {
        mask_.apply(example_, head_, first_ + row, scores);
        softmax(scores, 1, own.size(), scores);
      }
      std::fill(line, scores, 0.0F);
      std::fill(scores + own.size(), line + seen_.size(), 0.0F);
    }
  }

  void drop(size_t row, const Buffer& from, const Buffer& to) const {
    const size_t place =
        ((example_ * s_.heads + head_) * s_.queries + first_ + row) * s_.keys + seen_.begin;
    Philox philox(a_.key, a_.counter, place / 4);
    const size_t count = (place % 4 + seen_.size() + 2 * kLine - 1) / (2 * kLine) * 2 * kLine;
    draw_uniform_floats(philox, {draws_.data(), count});
    drop_below(from.row(row), draws_.data() + place % 4, a_.rate, seen_.size(), to.row(row));
  }

  const Attention& a_;
  const AttentionShape& s_;
  const AttentionMask& mask_;
  Buffer keys_across_;
  Buffer queries_;
  Buffer shares_;
  Workspace draws_;
  size_t example_ = 0;
  size_t key_head_ = 0;
  size_t head_ = 0;
  // The block's queries, and the keys that any of them sees.
  size_t first_ = 0;
  size_t count_ = 0;
  Span seen_;
};

template <typename Body>
void for_each_group(const Attention& attention, const Body& body) {
  const AttentionShape& s = attention.shape;
  if (s.batch * s.key_heads == 0) return;
  const AttentionMask mask(s, attention.mask);
  const size_t products = s.heads / s.key_heads * s.queries * s.keys * (s.width + s.value_width);
  share(s.batch * s.key_heads, fewest_shared(products + 1), 1, [&](size_t first, size_t count) {
    Group work(attention, mask);
    for (size_t group = first; group < first + count; ++group) body(work, group);
  });
}

}  // namespace

void attend(const Attention& attention, float* out) {
  for_each_group(attention, [&](Group& work, size_t group) { work.forward(group, out); });
}

void attend_backward(const Attention& attention, const float* out_grad,
                     const AttentionGradients& grads) {
  for_each_group(attention,
                 [&](Group& work, size_t group) { work.backward(group, out_grad, grads); });
}

}  // namespace hansa::kernels
