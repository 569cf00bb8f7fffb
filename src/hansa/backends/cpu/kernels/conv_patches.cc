#include <algorithm>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/gemm.h"
#include "hansa/backends/cpu/kernels/patches.h"

namespace hansa::kernels {
namespace {

// A chunk of patches should stay in the first-level cache, yet have rows enough to repay a pass
// over the filter.
constexpr int64_t kChunkFloats = 4096;
constexpr int64_t kFewestChunkRows = 96;
// In bfloat16 that pass packs the filter, and takes as long as far more rows.
constexpr int64_t kNarrowChunkRows = 480;

class PatchConv final : public ConvMethod {
 public:
  explicit PatchConv(const ConvProblem& problem)
      : problem_(problem),
        window_(problem.shape.window),
        patch_size_(window_.height.size * window_.width.size * window_.channels),
        lines_(window_.width.output == 0 ? 0 : window_.batch * window_.height.output),
        chunk_lines_(choose_chunk_lines()),
        whole_chunk_(product_shape(chunk_lines_)),
        last_chunk_(product_shape(lines_ % chunk_lines_)) {}

  size_t scratch_bytes() const override {
    return patch_bytes() + std::max(whole_chunk_.scratch_bytes(), last_chunk_.scratch_bytes());
  }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    float* const patches = reinterpret_cast<float*>(scratch);
    std::byte* const spare = scratch + patch_bytes();
    std::fill_n(args.result, accumulated_floats(), 0.0f);
    for (int64_t line = 0; line < lines_; line += chunk_lines_) {
      const int64_t lines = std::min(chunk_lines_, lines_ - line);
      const Gemm& gemm = lines == chunk_lines_ ? whole_chunk_ : last_chunk_;
      const int64_t output = line * window_.width.output * problem_.shape.filters;
      switch (problem_.pass) {
        case ConvPass::kForward:
          gather_patches(window_, line, lines, args.first, patches);
          gemm.run({.a = patches,
                    .b = args.second,
                    .out = args.result + output,
                    .bias = problem_.has_bias ? args.bias : nullptr,
                    .activation = problem_.activation},
                   spare);
          break;
        case ConvPass::kBackwardInput:
          gemm.run({.a = args.second + output, .b = args.first, .out = patches}, spare);
          scatter_patches(window_, line, lines, patches, args.result);
          break;
        case ConvPass::kBackwardFilter:
          gather_patches(window_, line, lines, args.first, patches);
          gemm.run(
              {.a = patches, .b = args.second + output, .out = args.result, .addend = args.result},
              spare);
          break;
      }
    }
  }

 private:
  int64_t choose_chunk_lines() const {
    if (lines_ == 0) return 1;
    const int64_t rows =
        problem_.shape.in_bfloat16
            ? kNarrowChunkRows
            : std::max(kFewestChunkRows, kChunkFloats / std::max<int64_t>(patch_size_, 1));
    return std::clamp<int64_t>(rows / window_.width.output, 1, lines_);
  }

  GemmShape product_shape(int64_t lines) const {
    const int64_t rows = lines * window_.width.output, filters = problem_.shape.filters;
    GemmShape shape{rows, filters, patch_size_};
    if (problem_.pass == ConvPass::kBackwardInput)
      shape = {.m = rows, .n = patch_size_, .k = filters, .transpose_b = true};
    if (problem_.pass == ConvPass::kBackwardFilter)
      shape = {.m = patch_size_, .n = filters, .k = rows, .transpose_a = true};
    shape.in_bfloat16 = problem_.shape.in_bfloat16;
    return shape;
  }

  size_t patch_bytes() const {
    return pad_scratch(chunk_lines_ * window_.width.output * patch_size_ * sizeof(float));
  }

  // A gradient is a sum over the chunks, so it starts from zero.
  int64_t accumulated_floats() const {
    if (problem_.pass == ConvPass::kForward) return 0;
    if (problem_.pass == ConvPass::kBackwardFilter) return patch_size_ * problem_.shape.filters;
    return window_.batch * window_.height.input * window_.width.input * window_.channels;
  }

  ConvProblem problem_;
  Window window_;
  int64_t patch_size_;
  int64_t lines_;
  int64_t chunk_lines_;
  Gemm whole_chunk_;
  Gemm last_chunk_;
};

}  // namespace

std::unique_ptr<ConvMethod> conv_by_patches(const ConvProblem& problem) {
  return std::make_unique<PatchConv>(problem);
}

}  // namespace hansa::kernels
