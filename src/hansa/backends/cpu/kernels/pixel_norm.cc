#include "hansa/backends/cpu/kernels/pixel_norm.h"

#include <cmath>
#include <initializer_list>
#include <utility>

#include "hansa/backends/cpu/kernels/band_totals.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

constexpr size_t kBlockRows = 32;
constexpr size_t kFewestShared = 30'000;

Bands bands_of(const PixelShape& shape) {
  return {(shape.rows + kBlockRows - 1) / kBlockRows,
          1 + kFewestShared / (kBlockRows * shape.channels)};
}

/// Calls `body(block)` on the rows from `first` to `end`. A block is read by columns, which the
/// hardware does not foresee, so the `cold` tensors are fetched in memory's order.
template <typename Body>
void for_each_block(size_t first, size_t end, size_t channels,
                    std::initializer_list<const float*> cold, const Body& body) {
  for (size_t row = first; row < end; row += kBlockRows) {
    const size_t next = std::min(row + kBlockRows, end), last = std::min(next + kBlockRows, end);
    for (const float* tensor : cold) {
      if (tensor == nullptr) continue;
      for (size_t at = next * channels; at < last * channels; at += 16)
        __builtin_prefetch(tensor + at, 0, 2);
    }
    body(PixelBlock{row, next - row, 0, channels, channels});
  }
}

/// Calls `body(band, block)`.
template <typename Body>
void share_blocks(const PixelShape& shape, std::initializer_list<const float*> cold,
                  const Body& body) {
  const Bands bands = bands_of(shape);
  share(bands.count(), 1, 1, [&](size_t first, size_t count) {
    for (size_t band = first; band < first + count; ++band) {
      for_each_block(bands.begin(band) * kBlockRows,
                     std::min(bands.begin(band + 1) * kBlockRows, shape.rows), shape.channels, cold,
                     [&](const PixelBlock& block) { body(band, block); });
    }
  });
}

/// One image at a time, which stays in the cache from its first pass to its last.
class ImageNorm {
 public:
  explicit ImageNorm(const GroupNorm& norm)
      : norm_(norm),
        channels_(norm.shape.channels),
        width_(channels_ / norm.groups),
        count_(static_cast<double>(norm.shape.rows * width_)),
        table_(kTableRows * channels_),
        moments_(2 * channels_),
        precisions_(norm.groups) {}

  const float* table() const { return table_.data(); }

  template <typename Body>
  void walk(size_t image, std::initializer_list<const float*> cold, const Body& body) const {
    for_each_block(image * norm_.shape.rows, (image + 1) * norm_.shape.rows, channels_, cold, body);
  }

  /// Makes the table that normalises the image.
  void measure(size_t image, const float* x) {
    std::ranges::fill(moments_, 0.0F);
    walk(image, {x}, [&](const PixelBlock& block) {
      measure_block(block, lines_of(x, block), {}, block.row - image * norm_.shape.rows,
                    moments_.data());
    });
    for (size_t group = 0; group < norm_.groups; ++group) {
      const size_t first = group * width_, end = first + width_;
      double mean = 0, between = 0, within = 0;
      for (size_t c = first; c < end; ++c) mean += moments_[c];
      mean /= static_cast<double>(width_);
      for (size_t c = first; c < end; ++c) {
        between += (moments_[c] - mean) * (moments_[c] - mean);
        within += moments_[channels_ + c];
      }
      const double variance = between / static_cast<double>(width_) + within / count_;
      const float precision = 1 / std::sqrt(static_cast<float>(variance) + norm_.epsilon);
      precisions_[group] = precision;
      for (size_t c = first; c < end; ++c) {
        at(kCenter, c) = static_cast<float>(mean);
        at(kScale, c) = precision * norm_.scale[c];
        at(kOffset, c) = norm_.offset[c];
        at(kFactor, c) = 1;
      }
    }
  }

  /// Makes it the table of the gradient, and the gate's sums the offset's and the scale's gradient.
  void turn_back(float* sums) {
    for (size_t group = 0; group < norm_.groups; ++group) {
      const size_t first = group * width_, end = first + width_;
      const float precision = precisions_[group];
      double shift = 0, slope = 0;
      for (size_t c = first; c < end; ++c) {
        sums[channels_ + c] *= precision;
        shift += at(kScale, c) * sums[c];
        slope += at(kScale, c) * sums[channels_ + c];
      }
      shift /= -count_;
      slope *= -precision / count_;
      for (size_t c = first; c < end; ++c) {
        at(kFactor, c) = std::exchange(at(kScale, c), static_cast<float>(slope));
        at(kOffset, c) = static_cast<float>(shift);
      }
    }
  }

 private:
  float& at(TableRow row, size_t channel) { return table_[row * channels_ + channel]; }

  const GroupNorm& norm_;
  size_t channels_;
  size_t width_;
  double count_;
  std::vector<float> table_;
  std::vector<float> moments_;
  std::vector<float> precisions_;
};

/// Calls `body(its norm, image)`, when that has measured the image.
template <typename Body>
void share_images(const GroupNorm& norm, const float* x, const Body& body) {
  const size_t size = norm.shape.rows * norm.shape.channels;
  if (size == 0 || norm.images == 0) return;
  share(norm.images, 1 + kFewestShared / size, 1, [&](size_t first, size_t count) {
    ImageNorm own(norm);
    for (size_t image = first; image < first + count; ++image) {
      own.measure(image, x);
      body(own, image);
    }
  });
}

}  // namespace

void map_pixels(const PixelShape& shape, const Mapped& from, float* to) {
  share_blocks(shape, {from.x, from.map.addend, to}, [&](size_t, const PixelBlock& block) {
    map_block(block, from.map, lines_of(from.x, block), lines_of(to, block));
  });
}

void measure_pixels(const PixelShape& shape, const float* x, float* moments) {
  BandTotals totals(bands_of(shape), shape.channels);
  share_blocks(shape, {x}, [&](size_t band, const PixelBlock& block) {
    totals.measure(band, block, lines_of(x, block), nullptr);
  });
  totals.join_moments(moments);
}

void gate_pixels(const PixelShape& shape, const Gate& gate, const float* grad, float* to,
                 float* sums) {
  BandTotals totals(bands_of(shape), shape.channels);
  share_blocks(shape, {grad, gate.x, gate.clamped, gate.addend},
               [&](size_t band, const PixelBlock& block) {
                 totals.gate(band, block, gate, lines_of(grad, block), to);
               });
  totals.join_sums(sums);
}

void normalize_groups(const GroupNorm& norm, const Mapped& from, float* to) {
  share_images(norm, from.x, [&](const ImageNorm& own, size_t image) {
    const PixelMap map{own.table(), from.map.addend, from.map.clamp};
    own.walk(image, {map.addend, to}, [&](const PixelBlock& block) {
      map_block(block, map, lines_of(from.x, block), lines_of(to, block));
    });
  });
}

void normalize_groups_backward(const GroupNorm& norm, const Gate& gate, const float* grad,
                               const GroupNormGrads& grads) {
  const size_t channels = norm.shape.channels;
  std::vector<float> sums((norm.images + 1) * 2 * channels);
  float* const passed = grads.passed != nullptr ? grads.passed : grads.x;
  share_images(norm, gate.x, [&](ImageNorm& own, size_t image) {
    float* const own_sums = sums.data() + (image + 1) * 2 * channels;
    Gate own_gate = gate;
    own_gate.table = own.table();
    own.walk(image, {grad, gate.clamped, gate.addend}, [&](const PixelBlock& block) {
      gate_block(block, own_gate, lines_of(grad, block), lines_of(passed, block), own_sums);
    });
    own.turn_back(own_sums);
    own.walk(image, {grads.passed != nullptr ? grads.x : nullptr}, [&](const PixelBlock& block) {
      map_block(block, {own.table(), passed}, lines_of(gate.x, block), lines_of(grads.x, block));
    });
  });
  for (size_t image = 1; image <= norm.images; ++image) {
    for (size_t at = 0; at < 2 * channels; ++at) sums[at] += sums[image * 2 * channels + at];
  }
  std::copy_n(sums.data(), channels, grads.offset);
  std::copy_n(sums.data() + channels, channels, grads.scale);
}

}  // namespace hansa::kernels
