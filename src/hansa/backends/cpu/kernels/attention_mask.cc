#include "hansa/backends/cpu/kernels/attention_mask.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "hansa/backends/cpu/kernels/reduce.h"

namespace hansa::kernels {
namespace {

using Span = AttentionMask::Span;

constexpr float kNever = -std::numeric_limits<float>::infinity();

Span span_of(const bool* row, size_t count) {
  const auto* first = static_cast<const bool*>(std::memchr(row, 1, count));
  if (first == nullptr) return {};
  const bool* end = row + count;
  const auto* gap = static_cast<const bool*>(std::memchr(first, 0, end - first));
  if (gap == nullptr) gap = end;
  const bool is_plain = std::memchr(gap, 1, end - gap) == nullptr;
  if (is_plain) end = gap;
  while (!end[-1]) --end;
  return {static_cast<size_t>(first - row), static_cast<size_t>(end - row), is_plain};
}

Span span_of(const float* row, size_t count) {
  // Many models hide a key with the lowest float. Beside an ordinary entry, its share is zero.
  const float hidden = largest(row, count, kNever) > -1e20F ? -1e30F : kNever;
  Span span{0, count};
  while (span.begin < span.end && row[span.begin] <= hidden) ++span.begin;
  while (span.begin < span.end && row[span.end - 1] <= hidden) --span.end;
  span.is_plain = std::all_of(row + span.begin, row + span.end, [](float x) { return x == 0; });
  return span;
}

}  // namespace

AttentionMask::AttentionMask(const AttentionShape& shape, const void* mask)
    : shape_(shape), mask_(mask) {
  spans_.reserve(shape.mask[0] * shape.mask[1] * shape.queries);
  for (size_t plane = 0; plane < shape.mask[0] * shape.mask[1]; ++plane) {
    for (size_t query = 0; query < shape.queries; ++query) {
      const size_t keys = shape.causal ? std::min(query + 1, shape.keys) : shape.keys;
      const size_t at = row_of(plane / shape.mask[1], plane % shape.mask[1], query);
      const size_t entries = std::min(keys, shape.mask[3]);
      Span span = shape.is_boolean ? span_of(static_cast<const bool*>(mask) + at, entries)
                                   : span_of(static_cast<const float*>(mask) + at, entries);
      if (shape.mask[3] == 1 && span.size() > 0) span.end = keys;
      spans_.push_back(span);
    }
  }
}

size_t AttentionMask::row_of(size_t example, size_t head, size_t query) const {
  const auto [examples, heads, queries, keys] = shape_.mask;
  return ((example % examples * heads + head % heads) * queries + query % queries) * keys;
}

const Span& AttentionMask::span(size_t example, size_t head, size_t query) const {
  const size_t plane =
      (shape_.mask[0] == 1 ? 0 : example) * shape_.mask[1] + (shape_.mask[1] == 1 ? 0 : head);
  return spans_[plane * shape_.queries + query];
}

void AttentionMask::apply(size_t example, size_t head, size_t query, float* scores) const {
  const Span& seen = span(example, head, query);
  if (seen.is_plain) return;
  const size_t step = shape_.mask[3] == 1 ? 0 : 1;
  const size_t first = row_of(example, head, query) + seen.begin * step;
  for (size_t key = 0; key < seen.size(); ++key) {
    if (!shape_.is_boolean) {
      scores[key] += static_cast<const float*>(mask_)[first + key * step];
    } else if (!static_cast<const bool*>(mask_)[first + key * step]) {
      scores[key] = kNever;
    }
  }
}

void AttentionMask::find_seen(const bool* queries, bool* keys) const {
  std::fill_n(keys, shape_.batch * shape_.keys, false);
  for (size_t example = 0; example < shape_.batch; ++example) {
    for (size_t query = 0; query < shape_.queries; ++query) {
      if (queries != nullptr && !queries[example * shape_.queries + query]) continue;
      for (size_t head = 0; head < shape_.mask[1]; ++head) {
        const Span& seen = span(example, head, query);
        std::fill_n(keys + example * shape_.keys + seen.begin, seen.size(), true);
      }
    }
  }
}

}  // namespace hansa::kernels
