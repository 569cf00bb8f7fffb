// Sums over the pixels of a batch, which threads take band by band. The bands follow from the
// shapes alone and are joined in order, so threads change no bit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "hansa/backends/cpu/kernels/channel_blocks.h"
#include "hansa/backends/cpu/kernels/workspace.h"

namespace hansa::kernels {

/// Cuts `blocks` into bands, of at least `fewest` if there are several.
class Bands {
 public:
  Bands(size_t blocks, size_t fewest)
      : blocks_(blocks), count_(std::clamp<size_t>(blocks / std::max<size_t>(fewest, 1), 1, 16)) {}

  size_t count() const { return count_; }
  /// A band's first block.
  size_t begin(size_t band) const { return blocks_ * band / count_; }

 private:
  size_t blocks_;
  size_t count_;
};

/// Two rows of channels for each band, as `measure_block` or `gate_block` fills them.
class BandTotals {
 public:
  BandTotals(const Bands& bands, size_t channels);

  /// Stores the block in the tensor `to`, unless that is null.
  /// @{
  void measure(size_t band, const PixelBlock& block, Lines<const float> from, float* to);
  void gate(size_t band, const PixelBlock& block, const Gate& gate, Lines<const float> from,
            float* to);
  /// @}

  /// Each channel's mean, and then its variance.
  void join_moments(float* moments) const;
  void join_sums(float* sums) const;

 private:
  float* of(size_t band) const { return totals_.data() + band * stride_; }

  size_t channels_;
  size_t stride_;
  Workspace totals_;
  /// The first and the end row of what each band has measured.
  std::vector<std::pair<size_t, size_t>> rows_;
};

}  // namespace hansa::kernels
