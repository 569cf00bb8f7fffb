// The passes of Winograd's method whose result is images. A chunk of tiles is transformed with all
// its channels. Then each panel of the result's channels is summed, and leaves the cache as pixels.
#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/winograd_plan.h"
#include "hansa/base/threads.h"

namespace hansa::kernels::winograd {
namespace {

/// One thread's work.
class ImageWorker {
 public:
  /// `kept` has the whole filter's points, or is null.
  ImageWorker(const ImagePlan& plan, const ConvArgs& args, float* kept)
      : plan_(plan),
        args_(args),
        kept_(kept),
        transforms_(transforms_of(plan.tiling.form)),
        reader_(plan, args.second),
        blocks_(plan.chunk.floats()),
        filter_(kept == nullptr ? plan.filter_floats : 0),
        sums_stride_(Points::stride_for(plan.most_tiles * plan.width)),
        sums_(plan.tiling.points() * sums_stride_),
        zeros_(std::max(plan.from.channels, plan.to.channels)),
        unwanted_(plan.to.channels),
        pixels_(plan.most_tiles * plan.to.pixels()),
        addends_(is_backward() ? pixels_.size() : 0) {}

  void run(Range tiles, Range panels) {
    const EvenSplit chunks(tiles.count, plan_.most_tiles);
    for (size_t part = 0, first = tiles.first; part < chunks.parts();
         first += chunks.size(part++)) {
      const Range own{first, chunks.size(part)};
      const Range next = plan_.from.reached(
          {first + own.count, part + 1 < chunks.parts() ? chunks.size(part + 1) : 0});
      plan_.chunk.transform(is_backward() ? transforms_.from_output : transforms_.from_input,
                            args_.first, zeros_.data(), own, blocks_.data());
      locate_results(own);
      for (size_t index = 0; index < panels.count; ++index) {
        const size_t begin = next.count * index / panels.count;
        wanted_.add(args_.first + next.first + begin, next.count / panels.count);
        sum_panel(own.count, panels.first + index);
        store_panel(own.count, panels.first + index);
      }
    }
  }

 private:
  bool is_backward() const { return plan_.use == FilterUse::kBackward; }

  void locate_results(Range tiles) {
    const Grid& to = plan_.to;
    for (size_t row = 0; row < tiles.count; ++row) {
      const auto tile = static_cast<int64_t>(tiles.first + row);
      float** const pixels = &pixels_[row * to.pixels()];
      to.locate(tile, args_.result, unwanted_.data(), pixels);
      if (!is_backward()) continue;
      // A square's first row and column are the last of earlier squares.
      const float** const addends = &addends_[row * to.pixels()];
      std::fill_n(addends, to.pixels(), zeros_.data());
      if (tile / to.width.tiles % to.height.tiles > 0) std::copy_n(pixels, to.width.side, addends);
      for (int64_t y = 0; tile % to.width.tiles > 0 && y < to.height.side; ++y)
        addends[y * to.width.side] = pixels[y * to.width.side];
    }
  }

  void sum_panel(size_t tiles, size_t panel) {
    const size_t blocks = plan_.chunk.blocks();
    for (size_t block = 0; block < blocks; ++block) {
      const size_t index = panel * blocks + block;
      if (kept_ == nullptr) {
        reader_.transform(panel, block, filter_.data());
        reader_.want((index + 1) / blocks % plan_.panels, (index + 1) % blocks, wanted_);
      }
      if (block + 1 == blocks)
        wanted_.add({pixels_.data(), panel * plan_.width, plan_.filters(panel)},
                    tiles * plan_.to.pixels());
      multiply_by_filter({.block = plan_.chunk.block(blocks_.data(), block),
                          .filter = {kept_ ? kept_ + index * plan_.filter_floats : filter_.data(),
                                     plan_.filter_stride},
                          .panel = {sums_.data(), sums_stride_},
                          .tiles = tiles,
                          .channels = plan_.chunk.channels(block),
                          .filters = plan_.filters(panel),
                          .filter_points = plan_.tiling.filter_points,
                          .adds = block > 0,
                          .wanted = wanted_.take()});
    }
  }

  void store_panel(size_t tiles, size_t panel) const {
    const ToPixels transform = is_backward() ? transforms_.to_input : transforms_.to_output;
    for (size_t row = 0; row < tiles; ++row) {
      const size_t first = row * plan_.to.pixels();
      transform(sums_.data() + row * plan_.width, sums_stride_,
                {is_backward() ? &addends_[first] : nullptr,
                 plan_.problem.has_bias ? args_.bias : nullptr, plan_.problem.activation},
                {&pixels_[first], panel * plan_.width, plan_.filters(panel)});
    }
  }

  const ImagePlan& plan_;
  ConvArgs args_;
  float* kept_;
  Transforms transforms_;
  FilterReader reader_;
  Workspace blocks_;
  Workspace filter_;
  size_t sums_stride_;
  Workspace sums_;
  std::vector<float> zeros_;
  std::vector<float> unwanted_;
  std::vector<float*> pixels_;
  std::vector<const float*> addends_;
  Wanted wanted_;
};

class ImagePass final : public ConvMethod {
 public:
  ImagePass(ImagePlan plan, std::unique_ptr<ConvMethod> rim)
      : plan_(std::move(plan)), rim_(std::move(rim)) {}

  size_t scratch_bytes() const override {
    const size_t kept = plan_.keeps_filter ? plan_.panels * plan_.chunk.blocks() : 0;
    return std::max(kept * plan_.filter_floats * sizeof(float), rim_ ? rim_->scratch_bytes() : 0);
  }

  void run(const ConvArgs& given, std::byte* scratch) const override {
    ConvArgs args = given;
    if (plan_.use != FilterUse::kForward) std::swap(args.first, args.second);
    clear_unreached(args.result);
    const Tiling& tiling = plan_.tiling;
    const size_t products = tiling.points() * plan_.from.channels * plan_.width;
    if (plan_.keeps_filter) {
      float* const kept = reinterpret_cast<float*>(scratch);
      transform_filter(args.second, kept);
      // Squares that overlap are added in their order.
      share(tiling.tiles, fewest_shared(products * plan_.panels),
            plan_.use == FilterUse::kBackward ? tiling.tiles_per_image() : 1,
            [&](size_t first, size_t count) {
              ImageWorker(plan_, args, kept).run({first, count}, {0, plan_.panels});
            });
    } else {
      share(plan_.panels, fewest_shared(products * tiling.tiles), 1,
            [&](size_t first, size_t count) {
              ImageWorker(plan_, args, nullptr).run({0, tiling.tiles}, {first, count});
            });
    }
    // Last, because the tiles at the far ends may reach into it.
    if (rim_) rim_->run(args, scratch);
  }

 private:
  void clear_unreached(float* images) const {
    const auto& [height, width, channels] = plan_.to;
    if (height.end == height.size && width.end == width.size) return;
    std::fill_n(images, plan_.problem.shape.window.batch * height.size * width.size * channels,
                0.0f);
  }

  void transform_filter(const float* filter, float* kept) const {
    const size_t blocks = plan_.chunk.blocks();
    share(plan_.panels * blocks, 4, 1, [&](size_t first, size_t count) {
      const FilterReader reader(plan_, filter);
      for (size_t index = first; index < first + count; ++index)
        reader.transform(index / blocks, index % blocks, kept + index * plan_.filter_floats);
    });
  }

  ImagePlan plan_;
  std::unique_ptr<ConvMethod> rim_;
};

}  // namespace

std::unique_ptr<ConvMethod> image_pass(const ConvProblem& problem, Form form, FilterUse use,
                                       std::unique_ptr<ConvMethod> rim) {
  return std::make_unique<ImagePass>(ImagePlan(problem, form, use), std::move(rim));
}

}  // namespace hansa::kernels::winograd
