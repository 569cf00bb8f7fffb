// Which keys the queries of an attention see.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace hansa::kernels {

struct AttentionShape {
  size_t batch = 0;
  size_t queries = 0;
  size_t keys = 0;
  size_t heads = 0;
  /// It divides `heads`.
  size_t key_heads = 0;
  size_t width = 0;
  size_t value_width = 0;
  /// Each is 1, or that of [batch, heads, queries, keys].
  std::array<size_t, 4> mask{};
  /// Otherwise the mask has floats, which are added to the scores.
  bool is_boolean = true;
  /// Whether a query sees no key after its own place.
  bool causal = false;
};

class AttentionMask {
 public:
  /// A query sees no key outside these.
  struct Span {
    size_t size() const { return end - begin; }

    size_t begin = 0;
    size_t end = 0;
    /// Whether the mask leaves all their scores as they are.
    bool is_plain = true;
  };

  AttentionMask(const AttentionShape& shape, const void* mask);

  const Span& span(size_t example, size_t head, size_t query) const;
  /// `scores` are those of the query's span.
  void apply(size_t example, size_t head, size_t query, float* scores) const;

  /// Sets the flags of [batch, keys] that any of the flagged [batch, queries] may see, and clears
  /// the others. Null flags all queries.
  void find_seen(const bool* queries, bool* keys) const;

 private:
  size_t row_of(size_t example, size_t head, size_t query) const;

  AttentionShape shape_;
  const void* mask_;
  /// [the mask's batch][its heads][all queries]
  std::vector<Span> spans_;
};

}  // namespace hansa::kernels
