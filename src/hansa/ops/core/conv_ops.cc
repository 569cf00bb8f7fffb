// 2-D convolution and its gradients.
#include "hansa/ops/core/conv_gradient.h"
#include "hansa/ops/core/plain_windows.h"
#include "hansa/ops/window.h"

namespace hansa::internal {
namespace {

struct Convolution : kernels::ConvShape {
  int64_t groups = 1;

  bool has_fast_kernel(DType dtype) const { return groups == 1 && dtype == DType::kFloat32; }
};

/// A filter with a fraction of the images' channels splits them, and its own outputs, into groups.
Convolution resolve(const OpCall& call, const Shape& images, const Shape& filter) {
  const bool known = images.rank() == 4 && filter.rank() == 4 && images[3] > 0 && filter[2] > 0;
  if (!known || images[3] % filter[2] != 0)
    return {resolve_convolution(call.attrs, images, filter)};
  const int64_t groups = images[3] / filter[2];
  if (filter[3] != kUnknown && filter[3] % groups != 0) {
    throw ValueError(
        "the {} outputs of the filter {} do not split into the {} groups of the images' {} "
        "channels",
        filter[3], filter, groups, images[3]);
  }
  return {resolve_convolution(call.attrs, images, filter.with_dim(2, images[3])), groups};
}

/// The geometry of a backward op, after checking the gradient that it is given.
Convolution resolve_backward(const OpCall& call, const Shape& images, const Shape& filter) {
  const Convolution shape = resolve(call, images, filter);
  const Shape expected = window_result(shape.window, shape.filters);
  if (!expected.merge(call.shape(2))) {
    throw ValueError("the gradient must have the result's shape {}, got {}", expected,
                     call.shape(2));
  }
  return shape;
}

void infer_conv(const OpCall& call) {
  const Convolution shape = resolve(call, call.shape(0), call.shape(1));
  call.outputs[0].shape = window_result(shape.window, shape.filters);
}

Kernel prepare_conv(const OpCall& call) {
  const Convolution shape = resolve(call, call.shape(0), call.shape(1));
  if (!shape.has_fast_kernel(call.dtype(0))) {
    return plain_convolution(shape, shape.groups, ConvResult::kOutput);
  }
  const kernels::ConvForward conv(shape, false, kernels::Activation::kNone);
  return {.run =
              [conv](const KernelContext& c) {
                conv.run(c.in<float>(0), c.in<float>(1), nullptr, c.out<float>(), c.scratch);
              },
          .scratch_bytes = conv.scratch_bytes()};
}

void infer_input_grad(const OpCall& call) {
  call.outputs[0].shape = call.spelled_shape(0);
  resolve_backward(call, call.outputs[0].shape, call.shape(1));
}

Kernel prepare_input_grad(const OpCall& call) {
  const Convolution shape = resolve_backward(call, call.outputs[0].shape, call.shape(1));
  if (!shape.has_fast_kernel(call.dtype(2))) {
    return plain_convolution(shape, shape.groups, ConvResult::kInputGrad);
  }
  const kernels::ConvBackwardInput conv(shape);
  return {.run =
              [conv](const KernelContext& c) {
                conv.run(c.in<float>(1), c.in<float>(2), c.out<float>(), c.scratch);
              },
          .scratch_bytes = conv.scratch_bytes()};
}

void infer_filter_grad(const OpCall& call) {
  call.outputs[0].shape = call.spelled_shape(1);
  resolve_backward(call, call.shape(0), call.outputs[0].shape);
}

Kernel prepare_filter_grad(const OpCall& call) {
  const Convolution shape = resolve_backward(call, call.shape(0), call.outputs[0].shape);
  if (!shape.has_fast_kernel(call.dtype(2))) {
    return plain_convolution(shape, shape.groups, ConvResult::kFilterGrad);
  }
  const kernels::ConvBackwardFilter conv(shape);
  return {.run =
              [conv](const KernelContext& c) {
                conv.run(c.in<float>(0), c.in<float>(2), c.out<float>(), c.scratch);
              },
          .scratch_bytes = conv.scratch_bytes()};
}

}  // namespace

void register_conv_ops(OpRegistry& ops) {
  const Attrs defaults = {{"data_format", "NHWC"},
                          {"dilations", std::vector<int64_t>{1, 1, 1, 1}},
                          {"explicit_paddings", AttrList{}}};
  ops.add("Conv2D(input: T, filter: T) -> (output: T)",
          {.defaults = defaults,
           .accepts = is_floating,
           .infer = infer_conv,
           .prepare = prepare_conv,
           .gradient = convolution_gradient("Conv2D", ConvResult::kOutput)});
  ops.add("Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T) -> (output: T)",
          {.defaults = defaults,
           .accepts = is_floating,
           .value_inputs = {0},
           .infer = infer_input_grad,
           .prepare = prepare_input_grad,
           .gradient = convolution_gradient("Conv2D", ConvResult::kInputGrad)});
  ops.add("Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T) -> (output: T)",
          {.defaults = defaults,
           .accepts = is_floating,
           .value_inputs = {1},
           .infer = infer_filter_grad,
           .prepare = prepare_filter_grad,
           .gradient = convolution_gradient("Conv2D", ConvResult::kFilterGrad)});
}

}  // namespace hansa::internal
