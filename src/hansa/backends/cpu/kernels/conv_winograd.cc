// Chooses the form of Winograd's method for a convolution.
#include <algorithm>
#include <optional>

#include "hansa/backends/cpu/kernels/winograd_tiling.h"

namespace hansa::kernels {
namespace {

using winograd::FilterUse;
using winograd::Form;
using winograd::Tiling;

// The larger tiles are precise enough only where the errors of many terms cancel.
constexpr int64_t kFewestWideChannels = 24;
constexpr size_t kFewestWideTiles = 200;

/// The time for a pass, in multiplications of a cache line.
double cost(const ConvShape& shape, Form form) {
  // Of a transform, for each point.
  constexpr size_t kTileCost = 7, kFilterCost = 6, kFewestRows = 4;
  const Tiling tiling(shape, form);
  const size_t channels = shape.window.channels;
  const size_t in = winograd::parts_of(channels, winograd::kLine);
  const size_t out = winograd::parts_of(shape.filters, winograd::kLine);
  const size_t per_point = channels * out + kTileCost * (in + out);
  return static_cast<double>(std::max(tiling.tiles, kFewestRows) * tiling.points() * per_point +
                             kFilterCost * tiling.distinct_points * channels * out);
}

/// The same, without the transforms, for the outputs that tiles cover.
double direct_cost(const ConvShape& shape) {
  const auto& [batch, height, width, channels] = shape.window;
  const auto tiled = [](const WindowAxis& axis) {
    return axis.stride == 1 ? Interior(axis).count : axis.output;
  };
  return static_cast<double>(batch * tiled(height) * tiled(width) * height.size * width.size *
                             channels * winograd::parts_of(shape.filters, winograd::kLine));
}

bool is_strided(const WindowAxis& axis) {
  return axis.size == 3 && axis.stride == 2 && axis.dilation == 1 && axis.output > 0 &&
         (axis.pad_before == 0 || axis.pad_before == 1) &&
         2 * axis.output - axis.pad_before <= axis.input;
}

bool is_plain(const WindowAxis& axis) {
  return (axis.size == 3 || axis.size == 5) && axis.stride == 1 && axis.dilation == 1 &&
         axis.input > 0 && Interior(axis).count > 0;
}

/// The convolution whose tiles a pass takes.
ConvShape tiled_shape(const ConvProblem& problem) {
  const bool mirrors = problem.pass == ConvPass::kBackwardInput &&
                       is_plain(problem.shape.window.height) &&
                       is_plain(problem.shape.window.width);
  return mirrors ? mirrored(problem.shape) : problem.shape;
}

std::optional<Form> form_for(const ConvProblem& problem) {
  const ConvShape shape = tiled_shape(problem);
  const auto& [batch, height, width, channels] = shape.window;
  if (std::min({batch, channels, shape.filters}) == 0) return std::nullopt;
  if (is_strided(height) && is_strided(width)) return Form::kFourOfThreeStrided;
  if (!is_plain(height) || !is_plain(width) || height.size != width.size) return std::nullopt;
  if (height.size == 3) return Form::kFourOfThree;
  const bool is_precise = problem.pass == ConvPass::kBackwardFilter
                              ? Tiling(shape, Form::kFourOfFive).tiles >= kFewestWideTiles
                              : channels >= kFewestWideChannels;
  const bool widens = is_precise && cost(shape, Form::kFourOfFive) < cost(shape, Form::kTwoOfFive);
  return widens ? Form::kFourOfFive : Form::kTwoOfFive;
}

}  // namespace

bool winograd_pays(const ConvProblem& problem) {
  const std::optional<Form> form = form_for(problem);
  const ConvShape shape = tiled_shape(problem);
  return form && cost(shape, *form) < 0.8 * direct_cost(shape);
}

std::unique_ptr<ConvMethod> conv_by_winograd(const ConvProblem& problem) {
  const std::optional<Form> form = form_for(problem);
  if (!form) return nullptr;
  const ConvShape shape = tiled_shape(problem);
  const bool has_rim = Tiling(shape, *form).has_rim;
  switch (problem.pass) {
    case ConvPass::kForward: {
      std::unique_ptr<ConvMethod> rim = has_rim ? rim_by_taps(problem) : nullptr;
      if (has_rim && !rim) break;
      if (rim && shape.in_bfloat16) rim = on_rounded_copies(problem, std::move(rim));
      return winograd::image_pass(problem, *form, FilterUse::kForward, std::move(rim));
    }
    case ConvPass::kBackwardInput: {
      if (!has_rim) {
        const bool is_mirrored = *form != Form::kFourOfThreeStrided;
        return winograd::image_pass(
            {shape}, *form, is_mirrored ? FilterUse::kMirrored : FilterUse::kBackward, nullptr);
      }
      std::unique_ptr<ConvMethod> forward = conv_by_winograd({shape});
      return forward ? input_gradient_by(std::move(forward), problem.shape) : nullptr;
    }
    case ConvPass::kBackwardFilter:
      if (!has_rim) return winograd::filter_pass(shape, *form);
  }
  return nullptr;
}

}  // namespace hansa::kernels
