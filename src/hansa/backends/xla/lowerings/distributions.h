// Internal. Philox, and the draws of `ops/distributions.h` from the same words, in a program.
#pragma once

#include "hansa/backends/xla/hlo/primitives.h"

namespace hansa::xla {

/// A place in a stream of Philox. Each is a uint64 scalar.
struct Stream {
  Val key;
  Val high;
  Val low;

  /// `blocks` is uint64, and the counter takes its dims.
  Stream skipped(const Val& blocks) const;
  /// The four uint32 words of the block at this place.
  Vals block() const;
};

/// The uint64 with these uint32 halves.
Val join_words(const Val& high, const Val& low);

/// Each throws `Unlowerable` for a dtype that it does not draw.
Val draw_uniform(const Stream& stream, DType dtype, const Dims& dims);
Val draw_normal(const Stream& stream, DType dtype, const Dims& dims);
Val draw_truncated_normal(const Stream& stream, DType dtype, const Dims& dims);
Val draw_bits(const Stream& stream, DType dtype, const Dims& dims);
/// Any number, unless `low < high`.
Val draw_between(const Stream& stream, const Val& low, const Val& high, const Dims& dims);
Val draw_classes(const Stream& stream, const Val& logits, DType dtype, const Dims& dims);
Val draw_shuffled(const Stream& stream, const Val& rows);

}  // namespace hansa::xla
