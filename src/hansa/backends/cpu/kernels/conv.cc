#include "hansa/backends/cpu/kernels/conv.h"

#include <algorithm>
#include <optional>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/tile_kernel.h"

namespace hansa::kernels {
namespace {

// The tap method makes tiles of images by filters, images by channels, or channels by filters.
// These are the sizes from which it is as fast as oneDNN or faster.
constexpr int64_t kFewestImages = 4;
constexpr int64_t kFewestChannelColumns = 32;
constexpr int64_t kFewestChannelRows = 8;
constexpr int64_t kFewestSummedPixels = 32;
// It does not block the filter, which must therefore stay in the second-level cache.
constexpr int64_t kMostWeights = 160'000;

// With fewer channels than this, only the patches fill the lanes of the input's gradient.
constexpr int64_t kFewestChannelLanes = 8;

// A line of output fills the lanes better than so few filters do, but its loop reads more.
constexpr int64_t kMostLineChannels = 3;
constexpr int64_t kMostLineFilters = 12;
constexpr int64_t kFewestLines = 8;

// No more of a gradient than this passes a max pooling of 2 x 2.
constexpr double kMostNonzero = 0.25;

// Up to this many channels, bands and the skipping of zeros beat the others by a safe margin.
constexpr int64_t kFewChannels = 10;

// With fewer channels or filters, the packing costs more than the instructions for bfloat16 save.
constexpr int64_t kFewestNarrow = 24;

// From so many on, AMX beats Winograd's method, by the count of instructions.
constexpr int64_t kFewestForMatrixUnit = 64;

bool prefers_bands(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  const int64_t filters = problem.shape.filters;
  return channels >= 2 && channels <= kFewChannels && channels * filters >= 18 && filters <= 64 &&
         std::min({height.output, width.output, width.size}) >= 4;
}

bool prefers_lines(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  return channels <= kMostLineChannels && problem.shape.filters <= kMostLineFilters &&
         std::min(height.output, width.output) >= kFewestLines;
}

// Finding a nonzero has a fixed cost. That is repaid where a window is long, or where the dense
// method leaves lanes empty. The limits are measured, at `kMostNonzero`.
bool may_skip_zeros(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  const int64_t taps = height.size * width.size, filters = problem.shape.filters;
  if (channels > kFewChannels || taps < 9) return false;
  if (problem.pass == ConvPass::kBackwardInput)
    return filters <= 24 || (channels < kFewestChannelLanes && taps >= 25);
  return taps * channels >= 48 || (channels <= 2 && filters <= kMostLineFilters && filters != 8);
}

bool prefers_taps(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  if (problem.pass == ConvPass::kBackwardFilter) {
    return channels >= kFewestChannelRows && height.output * width.output >= kFewestSummedPixels;
  }
  if (problem.pass == ConvPass::kBackwardInput && channels < kFewestChannelColumns) return false;
  return batch >= kFewestImages &&
         height.size * width.size * channels * problem.shape.filters <= kMostWeights;
}

bool prefers_patches(const ConvProblem& problem) {
  return problem.pass == ConvPass::kBackwardInput &&
         problem.shape.window.channels < kFewestChannelLanes;
}

std::unique_ptr<ConvMethod> choose(const ConvProblem& problem) {
  std::unique_ptr<ConvMethod> method;
  if (prefers_bands(problem)) method = exact_on_blanks(problem, conv_by_bands(problem));
  if (!method && prefers_lines(problem)) method = conv_by_lines(problem);
  if (!method && winograd_pays(problem))
    method = exact_on_blanks(problem, conv_by_winograd(problem));
  if (!method && prefers_taps(problem)) method = conv_by_taps(problem);
  if (!method && !prefers_patches(problem)) method = conv_by_library(problem);
  if (!method) method = conv_by_patches(problem);
  if (may_skip_zeros(problem)) return skipping_zeros(problem, kMostNonzero, std::move(method));
  return method;
}

// Winograd's method in float32 saves more than AVX512-BF16 does, but not more than AMX.
std::unique_ptr<ConvMethod> choose_in_bfloat16(const ConvProblem& problem) {
  const std::optional<TileKernel> tile = bfloat16_tile();
  const auto& [batch, height, width, channels] = problem.shape.window;
  const int64_t fewest = std::min(channels, problem.shape.filters);
  const bool has_matrix_unit = tile && tile->word_step == kWordGroup;
  std::unique_ptr<ConvMethod> method;
  if (!(has_matrix_unit && fewest >= kFewestForMatrixUnit) && winograd_pays(problem))
    method = exact_on_blanks(problem, conv_by_winograd(problem));
  // A packed product multiplies the padding too.
  const bool is_mostly_padding = height.input * width.input < height.size * width.size;
  if (!method && tile && fewest >= kFewestNarrow && (has_matrix_unit || !is_mostly_padding))
    method = conv_by_packing(problem);
  if (method) return method;
  ConvProblem wide = problem;
  wide.shape.in_bfloat16 = false;
  return on_rounded_copies(problem, choose(wide));
}

struct Chosen {
  explicit Chosen(const ConvProblem& problem) : method(best_method(problem)) {}

  std::unique_ptr<const ConvMethod> method;
};

}  // namespace

std::unique_ptr<ConvMethod> best_method(const ConvProblem& problem) {
  return problem.shape.in_bfloat16 ? choose_in_bfloat16(problem) : choose(problem);
}

struct ConvForward::Strategy : Chosen {
  using Chosen::Chosen;
};

ConvForward::ConvForward(const ConvShape& shape, bool has_bias, Activation activation)
    : strategy_(std::make_shared<Strategy>(
          ConvProblem{shape, ConvPass::kForward, has_bias, activation})) {}

size_t ConvForward::scratch_bytes() const { return strategy_->method->scratch_bytes(); }

void ConvForward::run(const float* input, const float* filter, const float* bias, float* output,
                      void* scratch) const {
  strategy_->method->run({input, filter, bias, output}, static_cast<std::byte*>(scratch));
}

struct ConvBackwardInput::Strategy : Chosen {
  using Chosen::Chosen;
};

ConvBackwardInput::ConvBackwardInput(const ConvShape& shape)
    : strategy_(std::make_shared<Strategy>(ConvProblem{shape, ConvPass::kBackwardInput})) {}

size_t ConvBackwardInput::scratch_bytes() const { return strategy_->method->scratch_bytes(); }

void ConvBackwardInput::run(const float* filter, const float* output_grad, float* input_grad,
                            void* scratch) const {
  strategy_->method->run({filter, output_grad, nullptr, input_grad},
                         static_cast<std::byte*>(scratch));
}

struct ConvBackwardFilter::Strategy : Chosen {
  using Chosen::Chosen;
};

ConvBackwardFilter::ConvBackwardFilter(const ConvShape& shape)
    : strategy_(std::make_shared<Strategy>(ConvProblem{shape, ConvPass::kBackwardFilter})) {}

size_t ConvBackwardFilter::scratch_bytes() const { return strategy_->method->scratch_bytes(); }

void ConvBackwardFilter::run(const float* input, const float* output_grad, float* filter_grad,
                             void* scratch) const {
  strategy_->method->run({input, output_grad, nullptr, filter_grad},
                         static_cast<std::byte*>(scratch));
}

}  // namespace hansa::kernels
