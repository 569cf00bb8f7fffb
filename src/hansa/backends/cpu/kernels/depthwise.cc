// A block of pixels is taken a slice of channels at a time, through buffers in the first-level
// cache. Both gradients come from one reading of it.
#include <mutex>
#include <optional>

#include "hansa/backends/cpu/kernels/tap_runs.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

// This block and the next, of up to four tensors, should fit the second-level cache.
constexpr size_t kBlockFloats = 18 * 1024;
constexpr size_t kFewestPixels = 32;
constexpr size_t kMostPixels = 128;
constexpr size_t kFewestShared = 30'000;

/// The blocks of one direction.
class Blocks {
 public:
  struct Block {
    const TapStrip& strip;
    size_t images;
    PixelBlock own;
    PixelBlock other;
  };

  Blocks(const Window& window, bool backward)
      : batch_(window.batch),
        channels_(window.channels),
        own_pixels_(window.height.output * window.width.output),
        other_pixels_(window.height.input * window.width.input) {
    if (backward) std::swap(own_pixels_, other_pixels_);
    if (own_pixels_ == 0) return;
    const size_t wanted = std::clamp(kBlockFloats / channels_, kFewestPixels, kMostPixels);
    const size_t pixels = std::max(own_pixels_, other_pixels_);
    const size_t height = backward ? window.height.input : window.height.output;
    // Each strip reads the lines around it again.
    const size_t parts = std::clamp<size_t>(pixels / wanted / (pixels < 2 * kMostPixels ? 2 : 1), 1,
                                            (height + 1) / 2);
    images_ = std::clamp<size_t>(wanted / pixels, 1, batch_);
    strips_ = cut_strips(window, backward, (height + parts - 1) / parts, images_);
    for (const TapStrip& strip : strips_)
      floats_ = std::max(floats_, images_ * std::max(strip.own_count, strip.other_count) * kSlice);
  }

  /// Of a buffer.
  size_t floats() const { return floats_; }
  Bands bands() const { return {count(), 1 + kFewestShared * kSlice / (floats_ * channels_)}; }

  /// Calls `body(band, slice of a block, next block)`. The tensors are those to fetch ahead.
  template <typename Body>
  void for_each_slice(size_t first_band, size_t band_count, std::array<const float*, 2> owns,
                      std::array<const float*, 2> others, const Body& body) const {
    const Bands all = bands();
    for (size_t band = first_band; band < first_band + band_count; ++band) {
      for (size_t index = all.begin(band); index < all.begin(band + 1); ++index) {
        Block block = at(index);
        NextBlock next;
        if (index + 1 < count()) {
          const Block after = at(index + 1);
          for (const float* tensor : others) look(tensor, block.other, after.other, next);
          for (const float* tensor : owns) look(tensor, block.own, after.own, next);
        }
        next.spread(block.own.rows * tap_steps(channels_), 128);
        for (size_t channel = 0; channel < channels_; channel += kSlice) {
          block.own.channel = block.other.channel = channel;
          block.own.width = block.other.width = std::min(kSlice, channels_ - channel);
          body(band, block, next);
        }
      }
    }
  }

 private:
  size_t count() const { return (batch_ + images_ - 1) / images_ * strips_.size(); }

  Block at(size_t index) const {
    const TapStrip& strip = strips_[index % strips_.size()];
    const size_t image = index / strips_.size() * images_;
    const size_t images = std::min(images_, batch_ - image);
    return {
        strip,
        images,
        {image * own_pixels_ + strip.own_first, images * strip.own_count, 0, 0, channels_},
        {image * other_pixels_ + strip.other_first, images * strip.other_count, 0, 0, channels_}};
  }

  void look(const float* tensor, const PixelBlock& now, const PixelBlock& after,
            NextBlock& next) const {
    next.add(tensor, std::max(now.row + now.rows, after.row) * channels_,
             (after.row + after.rows) * channels_);
  }

  size_t batch_;
  size_t channels_;
  size_t own_pixels_;
  size_t other_pixels_;
  size_t images_ = 1;
  size_t floats_ = kSlice;
  std::vector<TapStrip> strips_;
};

/// Its lanes beyond the last channel must not be denormal, which is slow.
struct Zeros : Workspace {
  explicit Zeros(size_t count) : Workspace(count) { std::fill_n(data(), count, 0.0F); }
};

class Depthwise : public LightConv {
 public:
  explicit Depthwise(const Window& window)
      : window_(window),
        channels_(window.channels),
        taps_(window.height.size * window.width.size) {}

  void forward(const LightForward& args) const override {
    if (window_.batch == 0 || channels_ == 0) return;
    const Blocks& blocks = blocks_of(false);
    const Zeros filter(filter_floats());
    slice_filter(args.filter, filter.data());
    BandTotals totals(blocks.bands(), args.moments == nullptr ? 0 : channels_);
    share(blocks.bands().count(), 1, 1, [&](size_t first, size_t count) {
      const Zeros input(2 * blocks.floats());
      float* const output = input.data() + blocks.floats();
      blocks.for_each_slice(
          first, count, {args.finish.addend, args.output}, {args.input.x},
          [&](size_t band, const Blocks::Block& block, NextBlock& next) {
            read_block(block.other, args.input, {input.data(), kSlice});
            sum_taps(block.strip, block.images, block.own.width,
                     {input.data(), filter.data() + block.own.channel * taps_, output}, next);
            write_output(args, block.own, {output, kSlice}, totals, band);
          });
    });
    if (args.moments != nullptr) totals.join_moments(args.moments);
  }

  void backward(const LightBackward& args) const override {
    const bool of_input = args.input_grad != nullptr, of_filter = args.filter_grad != nullptr;
    if (of_filter) std::fill_n(args.filter_grad, taps_ * channels_, 0.0F);
    if (window_.batch == 0 || channels_ == 0) return;
    const Blocks& blocks = blocks_of(true);
    const Bands bands = blocks.bands();
    const Zeros filter(filter_floats()), parts(of_filter ? bands.count() * filter_floats() : 0);
    if (of_input) slice_filter(args.filter, filter.data());
    BandTotals totals(bands, args.sums == nullptr ? 0 : channels_);
    share(bands.count(), 1, 1, [&](size_t first, size_t count) {
      const Zeros grad(3 * blocks.floats());
      float* const input = grad.data() + blocks.floats();
      float* const result = input + blocks.floats();
      blocks.for_each_slice(first, count, {args.input.x, args.input_grad},
                            {args.output_grad.x, args.output_grad.map.addend},
                            [&](size_t band, const Blocks::Block& block, NextBlock& next) {
                              const size_t slice = block.own.channel * taps_;
                              TapBuffers buffers{grad.data(), filter.data() + slice, result};
                              read_block(block.other, args.output_grad, {grad.data(), kSlice});
                              if (of_filter) {
                                read_block(block.own, args.input, {input, kSlice});
                                buffers.own = input;
                                buffers.filter_grad = parts.data() + band * filter_floats() + slice;
                              }
                              sum_taps(block.strip, block.images, block.own.width, buffers, next);
                              if (of_input)
                                write_input_grad(args, block.own, {result, kSlice}, totals, band);
                            });
    });
    if (args.sums != nullptr) totals.join_sums(args.sums);
    for (size_t band = 0; of_filter && band < bands.count(); ++band) {
      for_each_filter_slice([&](const PixelBlock& block, size_t slice) {
        map_block(block, {.addend = args.filter_grad},
                  {parts.data() + band * filter_floats() + slice, kSlice},
                  lines_of(args.filter_grad, block));
      });
    }
  }

 private:
  /// Made on first use, since an instruction goes only one way.
  const Blocks& blocks_of(bool backward) const {
    std::optional<Blocks>& blocks = blocks_[backward ? 1 : 0];
    const std::lock_guard lock(mutex_);
    if (!blocks) blocks.emplace(window_, backward);
    return *blocks;
  }

  size_t filter_floats() const { return (channels_ + kSlice - 1) / kSlice * kSlice * taps_; }

  /// Calls `body(block of the filter, where its slice begins)`.
  template <typename Body>
  void for_each_filter_slice(const Body& body) const {
    for (size_t channel = 0; channel < channels_; channel += kSlice) {
      body(PixelBlock{0, taps_, channel, std::min(kSlice, channels_ - channel), channels_},
           channel * taps_);
    }
  }

  void slice_filter(const float* filter, float* to) const {
    for_each_filter_slice([&](const PixelBlock& block, size_t slice) {
      read_block(block, {filter}, {to + slice, kSlice});
    });
  }

  Window window_;
  size_t channels_;
  size_t taps_;
  mutable std::mutex mutex_;
  mutable std::array<std::optional<Blocks>, 2> blocks_;
};

}  // namespace

std::shared_ptr<const LightConv> depthwise_conv(const Window& window) {
  return std::make_shared<Depthwise>(window);
}

}  // namespace hansa::kernels
