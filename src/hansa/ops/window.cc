#include "hansa/ops/window.h"

#include <limits>

#include "hansa/graph/precision.h"

namespace hansa::internal {
namespace {

// Products of two such sizes cannot overflow.
constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

std::array<int64_t, 2> explicit_padding(const Attrs& attrs, size_t axis) {
  const std::vector<int64_t>& pads = get_attr<AttrList>(attrs, "explicit_paddings").ints;
  const bool valid =
      pads.size() == 8 &&
      std::ranges::all_of(pads, [](int64_t pad) { return pad >= 0 && pad <= kLargest; }) &&
      pads[0] + pads[1] + pads[6] + pads[7] == 0;
  if (!valid)
    throw ValueError("explicit_paddings must pad only height and width, got [{}]", join(pads, ","));
  return {pads[2 + 2 * axis], pads[3 + 2 * axis]};
}

/// Completes an axis of which the input, size, stride and dilation are set.
kernels::WindowAxis resolve_axis(const Attrs& attrs, size_t index, kernels::WindowAxis axis) {
  const auto& padding = get_attr<std::string>(attrs, "padding");
  if (padding != "SAME" && padding != "VALID" && padding != "EXPLICIT") {
    throw ValueError("the padding must be SAME, VALID or EXPLICIT, got {:?}", padding);
  }
  if (axis.size == 0 || axis.size > kLargest || axis.input > kLargest) {
    throw ValueError("a window of {} over an input of {} is out of range", axis.size, axis.input);
  }
  axis.output = kUnknown;
  if (axis.input == kUnknown || axis.size == kUnknown) return axis;
  const int64_t reach = (axis.size - 1) * axis.dilation + 1;
  if (padding == "SAME") {
    axis.output = (axis.input + axis.stride - 1) / axis.stride;
    axis.pad_before =
        std::max<int64_t>(0, (axis.output - 1) * axis.stride + reach - axis.input) / 2;
    return axis;
  }
  const auto pads =
      padding == "EXPLICIT" ? explicit_padding(attrs, index) : std::array<int64_t, 2>{};
  const int64_t padded = axis.input + pads[0] + pads[1];
  if (padded + axis.stride < reach) {
    throw ValueError("a window of {} does not fit in an input of {}", reach, padded);
  }
  axis.pad_before = pads[0];
  axis.output = (padded + axis.stride - reach) / axis.stride;
  return axis;
}

void check_channels_last(const Attrs& attrs) {
  const auto& format = get_attr<std::string>(attrs, "data_format");
  if (format != "NHWC")
    throw ValueError("only the data format NHWC is supported, got {:?}", format);
}

void check_rank_four(const Shape& shape, std::string_view what) {
  if (shape.has_rank() && shape.rank() != 4)
    throw ValueError("{} must have rank 4, got the shape {}", what, shape);
}

}  // namespace

std::array<int64_t, 2> spatial_attr(const Attrs& attrs, std::string_view name) {
  const std::vector<int64_t>& values = get_attr<AttrList>(attrs, name).ints;
  if (values.size() != 4 || values[0] != 1 || values[3] != 1 ||
      std::min(values[1], values[2]) < 1 || std::max(values[1], values[2]) > kLargest) {
    throw ValueError("the attribute '{}' must be [1,height,width,1] and positive, got [{}]", name,
                     join(values, ","));
  }
  return {values[1], values[2]};
}

kernels::Window resolve_window(const Attrs& attrs, const Shape& images, int64_t height,
                               int64_t width) {
  check_channels_last(attrs);
  check_rank_four(images, "the images");
  const auto strides = spatial_attr(attrs, "strides");
  const auto dilations =
      attrs.contains("dilations") ? spatial_attr(attrs, "dilations") : std::array<int64_t, 2>{1, 1};
  return {.batch = images[0],
          .height = resolve_axis(
              attrs, 0,
              {.input = images[1], .size = height, .stride = strides[0], .dilation = dilations[0]}),
          .width = resolve_axis(
              attrs, 1,
              {.input = images[2], .size = width, .stride = strides[1], .dilation = dilations[1]}),
          .channels = images[3]};
}

kernels::ConvShape resolve_convolution(const Attrs& attrs, const Shape& images,
                                       const Shape& filter) {
  check_rank_four(filter, "the filter");
  const kernels::Window window = resolve_window(attrs, images, filter[0], filter[1]);
  if (window.channels != kUnknown && filter[2] != kUnknown && window.channels != filter[2]) {
    throw ValueError("the images have {} channels, but the filter {} takes {}", window.channels,
                     filter, filter[2]);
  }
  return {window, filter[3], is_in_bfloat16(attrs)};
}

Shape window_result(const kernels::Window& window, int64_t channels) {
  return {window.batch, window.height.output, window.width.output, channels};
}

}  // namespace hansa::internal
