// Internal. Random tensors, made of Philox's words just as TensorFlow makes them.
#pragma once

#include "hansa/base/random.h"
#include "hansa/tensor/tensor.h"

namespace hansa::internal {

/// Gives a generator's words one at a time.
class RandomWords {
 public:
  explicit RandomWords(Philox philox) : philox_(philox) {}

  uint32_t next() {
    if (used_ == block_.size()) {
      block_ = philox_.next();
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  Philox philox_;
  Philox::Block block_{};
  size_t used_ = block_.size();
};

/// The blocks that TensorFlow sets aside per element, whatever it then uses.
inline constexpr uint64_t kBlocksPerElement = 256;

/// The values of an op's input `alg` that mean Philox.
inline constexpr int32_t kPhilox = 1;
inline constexpr int32_t kAutomatic = 3;
/// Under this key, a stateless op's two seeds become its own key and counter.
inline constexpr uint64_t kScramblingKey = 0x02461e293ec8f720;

/// Each fills `out`, and throws a `TypeError` for a dtype that it does not draw.
void draw_uniform(Philox philox, Tensor& out);
void draw_normal(Philox philox, Tensor& out);
/// Draws again whatever is two or more standard deviations from the mean.
void draw_truncated_normal(Philox philox, Tensor& out);
/// Any integer of the dtype.
void draw_bits(Philox philox, Tensor& out);
/// In [low, high). Throws an `ExecutionError` if there is no such integer.
void draw_between(Philox philox, const Tensor& low, const Tensor& high, Tensor& out);
/// Each row of `out` gets indices into that row of `logits`, which has at least one column.
void draw_classes(Philox philox, const Tensor& logits, Tensor& out);
/// The rows of `rows`, in a random order.
void draw_shuffled(Philox philox, const Tensor& rows, Tensor& out);

}  // namespace hansa::internal
