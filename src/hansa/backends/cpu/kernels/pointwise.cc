// A convolution of 1 x 1 is a product with a row for each pixel. Both of its gradients are taken
// from one reading of a block.
#include "hansa/backends/cpu/kernels/padded_product.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

// Every height of a tile divides it.
constexpr size_t kRowStep = 24;
constexpr size_t kMostRows = 96;
constexpr size_t kFewestSharedProducts = 2'000'000;
// Each band has a filter's gradient of its own, which must be worth adding up.
constexpr size_t kFewestBandRows = 480;

bool is_identity(const PixelMap& map) {
  return map.table == nullptr && map.addend == nullptr && map.clamp == Clamp::kNone;
}

class Buffer {
 public:
  /// An odd number of cache lines to a row spreads a column over the cache's sets.
  Buffer(size_t rows, size_t columns)
      : stride_(padded_columns(columns) | 16), memory_((rows + kSpareRows) * stride_) {
    // What tiles read beyond the block must not be denormal, which is slow.
    std::fill_n(memory_.data(), (rows + kSpareRows) * stride_, 0.0F);
  }

  Lines<float> to() const { return {memory_.data(), stride_}; }
  Lines<const float> from() const { return {memory_.data(), stride_}; }

 private:
  size_t stride_;
  Workspace memory_;
};

class Pointwise : public LightConv {
 public:
  Pointwise(size_t pixels, size_t channels, size_t filters)
      : pixels_(pixels), channels_(channels), filters_(filters) {
    const size_t most = channels + filters < 256 ? kMostRows / 2 : kMostRows;
    blocks_ = (pixels + most - 1) / most;
    rows_ = (pixels + blocks_ * kRowStep - 1) / (blocks_ * kRowStep) * kRowStep;
  }

  void forward(const LightForward& args) const override {
    const Workspace filter(channels_ * padded_columns(filters_));
    pack_columns(args.filter, channels_, filters_, false, filter.data());
    const Bands bands(blocks_, fewest_blocks());
    BandTotals totals(bands, args.moments == nullptr ? 0 : filters_);
    share(bands.count(), 1, 1, [&](size_t first, size_t count) {
      const Buffer input(rows_, channels_), output(rows_, filters_);
      for_each_block(bands, first, count, [&](size_t band, size_t index) {
        const PixelBlock in = block(index, channels_), out = block(index, filters_);
        PaddedProduct product = by_filter(in, input, filter, filters_, output);
        NextBlock next;
        look_past(in, {args.input.x}, next);
        look_past(out, {args.finish.addend, args.output}, next);
        next.spread(steps_of(product), 64);
        // Whole tiles need no buffer.
        const bool is_whole = in.rows % kRowStep == 0;
        if (is_whole && is_identity(args.input.map)) {
          product.a = args.input.x + in.offset();
          product.a_row_stride = channels_;
        } else {
          read_block(in, args.input, input.to());
        }
        const bool is_direct = is_whole && fills_vectors(filters_) && is_identity(args.finish);
        if (is_direct) product.out = lines_of(args.output, out);
        multiply_padded(product, next);
        if (!is_direct) return write_output(args, out, output.from(), totals, band);
        if (args.moments != nullptr)
          totals.measure(band, out, {product.out.data, filters_}, nullptr);
      });
    });
    if (args.moments != nullptr) totals.join_moments(args.moments);
  }

  void backward(const LightBackward& args) const override {
    const bool of_input = args.input_grad != nullptr, of_filter = args.filter_grad != nullptr;
    const Workspace filter(of_input ? filters_ * padded_columns(channels_) : 0);
    if (of_input) pack_columns(args.filter, filters_, channels_, true, filter.data());
    const Bands bands(blocks_, std::max(fewest_blocks(), kFewestBandRows / rows_));
    BandTotals totals(bands, args.sums == nullptr ? 0 : channels_);
    const size_t stride = padded_columns(filters_), size = (channels_ + kSpareRows) * stride;
    const Workspace parts(of_filter ? bands.count() * size : 0);
    share(bands.count(), 1, 1, [&](size_t first, size_t count) {
      const Buffer input(rows_, channels_), grad(rows_, filters_);
      for_each_block(bands, first, count, [&](size_t band, size_t index) {
        const PixelBlock in = block(index, channels_), out = block(index, filters_);
        const PaddedProduct to_input = by_filter(out, grad, filter, channels_, input);
        NextBlock next;
        look_past(out, {args.output_grad.x, args.output_grad.map.addend}, next);
        look_past(in, {args.input.x, args.input_grad}, next);
        next.spread(steps_of(to_input) * (of_input && of_filter ? 2 : 1), 64);
        read_block(out, args.output_grad, grad.to());
        if (of_filter) {
          read_block(in, args.input, input.to());
          multiply_padded({.rows = channels_,
                           .columns = filters_,
                           .terms = in.rows,
                           .a = input.from().data,
                           .a_row_stride = 1,
                           .a_term_stride = input.from().stride,
                           .b = grad.from(),
                           .out = {parts.data() + band * size, stride},
                           .adds_to_out = index != bands.begin(band)},
                          next);
        }
        if (!of_input) return;
        multiply_padded(to_input, next);
        write_input_grad(args, in, input.from(), totals, band);
      });
    });
    if (args.sums != nullptr) totals.join_sums(args.sums);
    for (size_t row = 0; of_filter && row < channels_; row += 8) {
      const PixelBlock some{row, std::min<size_t>(8, channels_ - row), 0, filters_, filters_};
      for (size_t band = 0; band < bands.count(); ++band) {
        map_block(some, {.addend = band == 0 ? nullptr : args.filter_grad},
                  {parts.data() + band * size + row * stride, stride},
                  lines_of(args.filter_grad, some));
      }
    }
  }

 private:
  size_t fewest_blocks() const {
    return 1 + kFewestSharedProducts / (rows_ * channels_ * filters_);
  }

  PixelBlock block(size_t index, size_t channels) const {
    return {index * rows_, std::min(rows_, pixels_ - index * rows_), 0, channels, channels};
  }

  /// Calls `body(band, block's index)`.
  template <typename Body>
  static void for_each_block(const Bands& bands, size_t first, size_t count, const Body& body) {
    for (size_t band = first; band < first + count; ++band) {
      for (size_t index = bands.begin(band); index < bands.begin(band + 1); ++index)
        body(band, index);
    }
  }

  void look_past(const PixelBlock& block, std::initializer_list<const float*> tensors,
                 NextBlock& next) const {
    const size_t first = block.row + block.rows, end = std::min(first + rows_, pixels_);
    for (const float* tensor : tensors)
      next.add(tensor, first * block.channels, end * block.channels);
  }

  static PaddedProduct by_filter(const PixelBlock& block, const Buffer& from,
                                 const Workspace& filter, size_t columns, const Buffer& to) {
    return {.rows = block.rows,
            .columns = columns,
            .terms = block.channels,
            .a = from.from().data,
            .a_row_stride = from.from().stride,
            .a_term_stride = 1,
            .b = {filter.data()},
            .out = to.to()};
  }

  size_t pixels_;
  size_t channels_;
  size_t filters_;
  size_t blocks_;
  size_t rows_;
};

}  // namespace

std::shared_ptr<const LightConv> pointwise_conv(size_t pixels, size_t channels, size_t filters) {
  return std::make_shared<Pointwise>(pixels, channels, filters);
}

}  // namespace hansa::kernels
