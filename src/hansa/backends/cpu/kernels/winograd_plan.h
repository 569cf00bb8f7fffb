// How a pass of Winograd's method that makes images is cut up, and how it reads the filter.
#pragma once

#include <array>

#include "hansa/backends/cpu/kernels/transpose.h"
#include "hansa/backends/cpu/kernels/winograd_tiling.h"
#include "hansa/backends/cpu/kernels/workspace.h"

namespace hansa::kernels::winograd {

struct ImagePlan {
  // A chunk repays a pass over the filter's points, or the making of them.
  static constexpr size_t kChunkTiles = 24;
  static constexpr size_t kLongChunkTiles = 66;

  ImagePlan(const ConvProblem& problem, Form form, FilterUse use)
      : problem(problem),
        tiling(problem.shape, form),
        use(use),
        from(use == FilterUse::kBackward ? tiling.output : tiling.input),
        to(use == FilterUse::kBackward ? tiling.input : tiling.output),
        most_tiles(std::min(tiling.tiles, tiling.keeps_filter ? kChunkTiles : kLongChunkTiles)),
        chunk(tiling, from, most_tiles),
        width(panel_width()),
        panels(parts_of(to.channels, width)),
        filter_stride(Points::stride_for(chunk.channels(0) * width)),
        filter_floats(tiling.distinct_points * filter_stride),
        keeps_filter(tiling.keeps_filter && tiling.tiles > most_tiles) {}

  size_t filters(size_t panel) const { return std::min(width, to.channels - panel * width); }

  ConvProblem problem;
  Tiling tiling;
  FilterUse use;
  Grid from;
  Grid to;
  size_t most_tiles;
  Chunk chunk;
  size_t width;
  size_t panels;
  /// Of one block and panel.
  size_t filter_stride;
  size_t filter_floats;
  bool keeps_filter;
};

/// The filter's weights for one block and one panel at a time.
class FilterReader {
 public:
  FilterReader(const ImagePlan& plan, const float* filter)
      : plan_(plan),
        filter_(filter),
        transform_(transforms_of(plan.tiling.form).from_filter),
        tap_floats_(plan.from.channels * plan.to.channels),
        turned_(plan.tiling.taps * kLine * plan.width) {
    const size_t taps = plan.tiling.taps;
    for (size_t tap = 0; tap < taps; ++tap) {
      const size_t own = plan.use == FilterUse::kMirrored ? taps - 1 - tap : tap;
      taps_[tap] =
          is_turned() ? turned_.data() + own * kLine * plan.width : filter + own * tap_floats_;
    }
  }

  void transform(size_t panel, size_t block, float* points) const {
    const size_t width = plan_.width, filters = plan_.filters(panel);
    const size_t channels = plan_.chunk.channels(block);
    for (size_t c = 0; c < channels; ++c) {
      for (size_t tap = 0; is_turned() && c % kLine == 0 && tap < plan_.tiling.taps; ++tap) {
        transpose(filter_ + tap * tap_floats_ + corner(panel, block) + c, filters,
                  std::min(kLine, channels - c), plan_.from.channels,
                  turned_.data() + tap * kLine * width, width);
      }
      const size_t offset =
          is_turned() ? c % kLine * width : corner(panel, block) + c * plan_.to.channels;
      transform_({taps_.data(), offset, filters}, plan_.tiling.rounds, points + c * width,
                 plan_.filter_stride);
    }
  }

  void want(size_t panel, size_t block, Wanted& wanted) const {
    const size_t channels = plan_.chunk.channels(block), filters = plan_.filters(panel);
    const size_t line = is_turned() ? plan_.from.channels : plan_.to.channels;
    for (size_t tap = 0; tap < plan_.tiling.taps; ++tap) {
      wanted.add(filter_ + tap * tap_floats_ + corner(panel, block),
                 is_turned() ? channels : filters, is_turned() ? filters : channels, line);
    }
  }

 private:
  bool is_turned() const { return plan_.use != FilterUse::kForward; }

  size_t corner(size_t panel, size_t block) const {
    return is_turned() ? panel * plan_.width * plan_.from.channels + block * kBlock
                       : block * kBlock * plan_.to.channels + panel * plan_.width;
  }

  const ImagePlan& plan_;
  const float* filter_;
  ToPoints transform_;
  size_t tap_floats_;
  Workspace turned_;
  std::array<const float*, kMostPoints> taps_{};
};

}  // namespace hansa::kernels::winograd
