// Depthwise convolution and its gradients. With a multiplier above one, the channels of the images
// are repeated in scratch, which leaves one filter per channel.
#include <numeric>

#include "hansa/backends/cpu/kernels/light_conv.h"
#include "hansa/ops/core/conv_gradient.h"
#include "hansa/ops/core/plain_windows.h"
#include "hansa/ops/window.h"

namespace hansa::internal {
namespace {

struct Depthwise {
  /// Over the images with their channels repeated.
  kernels::Window window;
  int64_t multiplier = 1;
  /// Set when a kernel is prepared.
  std::shared_ptr<const kernels::LightConv> kernel;

  Shape result() const { return window_result(window, window.channels); }

  size_t scratch_bytes() const {
    if (multiplier == 1) return 0;
    const Shape repeated = {window.batch, window.height.input, window.width.input, window.channels};
    check_tensor_size(DType::kFloat32, repeated);
    return repeated.elements() * sizeof(float);
  }

  const float* repeated_images(const KernelContext& c) const {
    if (multiplier == 1) return c.in<float>(0);
    auto* to = static_cast<float*>(c.scratch);
    for (const float value : c.input(0).values<float>()) to = std::fill_n(to, multiplier, value);
    return static_cast<float*>(c.scratch);
  }
};

Depthwise resolve(const OpCall& call, const Shape& images, const Shape& filter) {
  const kernels::ConvShape shape = resolve_convolution(call.attrs, images, filter);
  Depthwise conv{shape.window, shape.filters};
  conv.window.channels = Shape{std::max(images[3], filter[2]), conv.multiplier}.elements();
  if (call.inputs.size() == 3 && !conv.result().merge(call.shape(2))) {
    throw ValueError("expected a gradient of the result's shape {}, got {}", conv.result(),
                     call.shape(2));
  }
  return conv;
}

void run_forward(const Depthwise& conv, const KernelContext& c) {
  conv.kernel->forward({{conv.repeated_images(c)}, c.in<float>(1), c.out<float>()});
}

void run_input_grad(const Depthwise& conv, const KernelContext& c) {
  float* repeated = conv.multiplier == 1 ? c.out<float>() : static_cast<float*>(c.scratch);
  conv.kernel->backward(
      {.filter = c.in<float>(1), .output_grad = {c.in<float>(2)}, .input_grad = repeated});
  if (conv.multiplier == 1) return;
  for (float& total : c.output().mutable_values<float>()) {
    total = std::accumulate(repeated, repeated + conv.multiplier, 0.0F);
    repeated += conv.multiplier;
  }
}

void run_filter_grad(const Depthwise& conv, const KernelContext& c) {
  conv.kernel->backward({.input = {conv.repeated_images(c)},
                         .output_grad = {c.in<float>(2)},
                         .filter_grad = c.out<float>()});
}

ConvResult result_of(std::optional<int> spelled) {
  if (!spelled) return ConvResult::kOutput;
  return spelled == 0 ? ConvResult::kInputGrad : ConvResult::kFilterGrad;
}

/// For the other dtypes: a convolution with a group for each of the images' channels.
Kernel as_grouped(const Depthwise& conv, int64_t channels, std::optional<int> spelled) {
  kernels::ConvShape shape{conv.window, conv.window.channels};
  shape.window.channels = channels;
  return plain_convolution(shape, channels, result_of(spelled));
}

/// `spelled` is the input, if any, that gives only the shape of the array that the op computes.
OpDef depthwise_op(std::optional<int> spelled,
                   void (*run)(const Depthwise&, const KernelContext&)) {
  const auto geometry = [spelled](const OpCall& call) {
    return resolve(call, spelled == 0 ? call.spelled_shape(0) : call.shape(0),
                   spelled == 1 ? call.spelled_shape(1) : call.shape(1));
  };
  return {.defaults = {{"data_format", "NHWC"},
                       {"explicit_paddings", AttrList{}},
                       {"dilations", std::vector<int64_t>(4, 1)}},
          .accepts = is_floating,
          .value_inputs = spelled ? std::vector{*spelled} : std::vector<int>(),
          .infer =
              [=](const OpCall& call) {
                const Shape result = geometry(call).result();
                call.outputs[0].shape = spelled ? call.spelled_shape(*spelled) : result;
              },
          .prepare = [=](const OpCall& call) -> Kernel {
            Depthwise conv = geometry(call);
            if (call.outputs[0].dtype != DType::kFloat32) {
              return as_grouped(conv, (spelled == 0 ? call.outputs[0].shape : call.shape(0))[-1],
                                spelled);
            }
            conv.kernel = kernels::depthwise_conv(conv.window);
            return {.run = [=](const KernelContext& c) { run(conv, c); },
                    .scratch_bytes = conv.scratch_bytes()};
          },
          .gradient = convolution_gradient("DepthwiseConv2dNative", result_of(spelled))};
}

}  // namespace

void register_depthwise_ops(OpRegistry& ops) {
  ops.add("DepthwiseConv2dNative(input: T, filter: T) -> (output: T)",
          depthwise_op(std::nullopt, run_forward));
  ops.add(
      "DepthwiseConv2dNativeBackpropInput(input_sizes: int32, filter: T, out_backprop: T) -> "
      "(output: T)",
      depthwise_op(0, run_input_grad));
  ops.add(
      "DepthwiseConv2dNativeBackpropFilter(input: T, filter_sizes: int32, out_backprop: T) -> "
      "(output: T)",
      depthwise_op(1, run_filter_grad));
}

}  // namespace hansa::internal
