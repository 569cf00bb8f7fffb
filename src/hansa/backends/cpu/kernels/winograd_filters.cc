// The filter's gradient by Winograd's method. A chunk of the input's tiles is transformed with all
// its channels, and meets one panel of the output's gradient after another.
#include <array>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/winograd_tiling.h"
#include "hansa/backends/cpu/kernels/workspace.h"
#include "hansa/base/threads.h"

namespace hansa::kernels::winograd {
namespace {

// A chunk repays a pass over the sums at the filter's points, or their transform.
constexpr size_t kChunkTiles = 32;
constexpr size_t kLongChunkTiles = 64;

/// One thread's work: some panels of the filters.
class FilterWorker {
 public:
  FilterWorker(const Tiling& tiling, const ConvArgs& args, Range panels)
      : tiling_(tiling),
        args_(args),
        panels_(panels),
        transforms_(transforms_of(tiling.form)),
        chunks_(tiling.tiles, tiling.keeps_filter ? kChunkTiles : kLongChunkTiles),
        keeps_sums_(tiling.keeps_filter && chunks_.parts() > 1),
        chunk_(tiling, tiling.input, chunks_.size(0)),
        width_(panel_width()),
        sums_stride_(Points::stride_for(chunk_.channels(0) * width_)),
        panel_stride_(Points::stride_for(chunks_.size(0) * width_)),
        blocks_(chunk_.floats()),
        panel_(tiling.points() * panel_stride_),
        sums_((keeps_sums_ ? panels.count * chunk_.blocks() : 1) * tiling.distinct_points *
              sums_stride_),
        zeros_(std::max(tiling.input.channels, tiling.output.channels)),
        pixels_(chunks_.size(0) * tiling.output.pixels()) {
    for (size_t tap = 0; tap < tiling.taps; ++tap)
      taps_[tap] = args.result + tap * tiling.input.channels * tiling.output.channels;
  }

  void run() {
    const Grid& output = tiling_.output;
    for (size_t part = 0, first = 0; part < chunks_.parts(); first += chunks_.size(part++)) {
      const size_t tiles = chunks_.size(part);
      const Range later{first + tiles, part + 1 < chunks_.parts() ? chunks_.size(part + 1) : 0};
      const Range inputs = tiling_.input.reached(later), outputs = output.reached(later);
      chunk_.transform(transforms_.from_input, args_.first, zeros_.data(), {first, tiles},
                       blocks_.data());
      for (size_t row = 0; row < tiles; ++row) {
        output.locate<const float>(static_cast<int64_t>(first + row), args_.second, zeros_.data(),
                                   &pixels_[row * output.pixels()]);
      }
      for (size_t index = 0; index < panels_.count; ++index) {
        const auto want = [&](const float* array, Range all) {
          wanted_.add(array + all.first + all.count * index / panels_.count,
                      all.count / panels_.count);
        };
        want(args_.first, inputs);
        want(args_.second, outputs);
        add_panel(part, index);
      }
    }
  }

 private:
  void add_panel(size_t part, size_t index) {
    const size_t tiles = chunks_.size(part), all_filters = tiling_.output.channels;
    const size_t first = (panels_.first + index) * width_;
    const size_t filters = std::min(width_, all_filters - first);
    for (size_t row = 0; row < tiles; ++row) {
      transforms_.from_output({&pixels_[row * tiling_.output.pixels()], first, filters},
                              tiling_.rounds, panel_.data() + row * width_, panel_stride_);
    }
    const bool stores = !keeps_sums_ || part + 1 == chunks_.parts();
    for (size_t block = 0; block < chunk_.blocks(); ++block) {
      const size_t channels = chunk_.channels(block), place = index * chunk_.blocks() + block;
      const size_t corner = block * kBlock * all_filters + first;
      float* const sums =
          sums_.data() + (keeps_sums_ ? place * tiling_.distinct_points * sums_stride_ : 0);
      for (size_t tap = 0; stores && tap < tiling_.taps; ++tap)
        wanted_.add(taps_[tap] + corner, filters, channels, all_filters);
      multiply_into_filter({.block = chunk_.block(blocks_.data(), block),
                            .filter = {sums, sums_stride_},
                            .panel = {panel_.data(), panel_stride_},
                            .tiles = tiles,
                            .channels = channels,
                            .filters = filters,
                            .filter_points = tiling_.filter_points,
                            .adds = keeps_sums_ && part > 0,
                            .wanted = wanted_.take()});
      const Finish finish{.addends = !keeps_sums_ && part > 0 ? taps_.data() : nullptr};
      for (size_t c = 0; stores && c < channels; ++c) {
        transforms_.to_filter(sums + c * width_, sums_stride_, finish,
                              {taps_.data(), corner + c * all_filters, filters});
      }
    }
  }

  const Tiling& tiling_;
  ConvArgs args_;
  Range panels_;
  Transforms transforms_;
  EvenSplit chunks_;
  bool keeps_sums_;
  Chunk chunk_;
  size_t width_;
  size_t sums_stride_;
  size_t panel_stride_;
  Workspace blocks_;
  Workspace panel_;
  Workspace sums_;
  std::vector<float> zeros_;
  std::vector<const float*> pixels_;
  std::array<float*, kMostPoints> taps_{};
  Wanted wanted_;
};

class FilterPass final : public ConvMethod {
 public:
  explicit FilterPass(Tiling tiling) : tiling_(std::move(tiling)) {}

  size_t scratch_bytes() const override { return 0; }

  void run(const ConvArgs& args, std::byte*) const override {
    const size_t width = panel_width();
    const size_t products = tiling_.points() * tiling_.input.channels * tiling_.tiles * width;
    // Each thread transforms the whole input.
    share(parts_of(tiling_.output.channels, width), std::max(32 / width, fewest_shared(products)),
          1, [&](size_t first, size_t count) {
            FilterWorker(tiling_, args, {first, count}).run();
          });
  }

 private:
  Tiling tiling_;
};

}  // namespace

std::unique_ptr<ConvMethod> filter_pass(const ConvShape& shape, Form form) {
  return std::make_unique<FilterPass>(Tiling(shape, form));
}

}  // namespace hansa::kernels::winograd
