// Pooling and its gradient.
#include "hansa/backends/cpu/kernels/average_pool.h"
#include "hansa/backends/cpu/kernels/pool.h"
#include "hansa/ops/core/plain_windows.h"
#include "hansa/ops/math.h"
#include "hansa/ops/window.h"

namespace hansa::internal {
namespace {

kernels::Window resolve_pool(const OpCall& call, const Shape& images) {
  const auto size = spatial_attr(call.attrs, "ksize");
  const kernels::Window window = resolve_window(call.attrs, images, size[0], size[1]);
  for (const kernels::WindowAxis& axis : {window.height, window.width}) {
    if (axis.dilation != 1) throw ValueError("pooling has no dilation");
    const bool outside = axis.input == 0 || axis.pad_before >= axis.size ||
                         (axis.output - 1) * axis.stride - axis.pad_before >= axis.input;
    if (axis.output > 0 && outside)
      throw ValueError("the padding leaves a window with no input in it");
  }
  return window;
}

Shape pooled_shape(const OpCall& call) {
  const kernels::Window window = resolve_pool(call, call.shape(0));
  return window_result(window, window.channels);
}

void infer_max_pool_grad(const OpCall& call) {
  const Shape expected = pooled_shape(call);
  for (const size_t input : {1, 2}) {
    if (!expected.merge(call.shape(input))) {
      throw ValueError("input {} must have the result's shape {}, got {}", input, expected,
                       call.shape(input));
    }
  }
  call.outputs[0].shape = call.shape_of_rank(0, 4);
}

void infer_max_pool_grad_grad(const OpCall& call) {
  call.outputs[0].shape = pooled_shape(call);
  if (!call.outputs[0].shape.merge(call.shape(1)) || !call.shape(0).merge(call.shape(2))) {
    throw ValueError("inputs 1 and 2 must have the shapes {} and {}, got {} and {}",
                     call.outputs[0].shape, call.shape(0), call.shape(1), call.shape(2));
  }
}

// MaxPoolGrad and MaxPoolGradGrad are each other's gradient.
std::vector<Symbol> spread_gradient(const GradientContext& c) {
  const auto& padding = get_attr<std::string>(c.attrs, "padding");
  Attrs attrs = c.attrs;
  // TensorFlow's op has no such attribute.
  if (padding != "EXPLICIT") attrs.erase("explicit_paddings");
  return {{}, {}, c.graph().apply("MaxPoolGradGrad", {c.inputs[0], c.inputs[1], c.grad()}, attrs)};
}

std::vector<Symbol> pick_gradient(const GradientContext& c) {
  return {{}, {}, c.graph().apply("MaxPoolGrad", {c.inputs[0], c.inputs[1], c.grad()}, c.attrs)};
}

/// Of an AvgPool, or of its gradient, whose first input only spells the images' shape.
kernels::Window resolve_average(const OpCall& call) {
  if (call.attr<std::string>("padding") == "EXPLICIT")
    throw ValueError("the padding must be SAME or VALID, got \"EXPLICIT\"");
  return resolve_pool(call, call.inputs.size() == 1 ? call.shape(0) : call.spelled_shape(0));
}

void infer_average(const OpCall& call) {
  const kernels::Window window = resolve_average(call);
  const Shape pooled = window_result(window, window.channels);
  const bool forward = call.inputs.size() == 1;
  if (!forward && !pooled.merge(call.shape(1)))
    throw ValueError("the gradient must have the shape {}, got {}", pooled, call.shape(1));
  call.outputs[0].shape = forward ? pooled : call.spelled_shape(0);
}

Kernel prepare_average(const OpCall& call) {
  if (call.outputs[0].dtype != DType::kFloat32) return plain_average_pool(resolve_average(call));
  const size_t last = call.inputs.size() - 1;
  const auto pool = last == 0 ? kernels::average_pool : kernels::average_pool_grad;
  return {[=, window = resolve_average(call)](const KernelContext& c) {
    pool(window, c.in<float>(last), c.out<float>());
  }};
}

std::vector<Symbol> average_gradient(const GradientContext& c) {
  return {c.graph().apply("AvgPoolGrad", {shape_of(c.inputs[0]), c.grad()}, c.attrs)};
}

}  // namespace

void register_pool_ops(OpRegistry& ops) {
  const Attrs defaults = {{"data_format", "NHWC"}, {"explicit_paddings", AttrList{}}};
  ops.add("MaxPool(input: T) -> (output: T)",
          {.defaults = defaults,
           .accepts = is_real,
           .infer = [](const OpCall& call) { call.outputs[0].shape = pooled_shape(call); },
           .prepare = [](const OpCall& call) -> Kernel {
             const kernels::Window window = resolve_pool(call, call.shape(0));
             if (call.dtype(0) != DType::kFloat32) return plain_max_pool(window);
             return {[window](const KernelContext& c) {
               kernels::max_pool(window, c.in<float>(0), c.out<float>());
             }};
           },
           .gradient =
               [](const GradientContext& c) {
                 return std::vector{c.graph().apply(
                     "MaxPoolGrad", {c.inputs[0], c.outputs[0], c.grad()}, c.attrs)};
               }});
  ops.add("MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: T)",
          {.defaults = defaults,
           .accepts = is_real,
           .infer = infer_max_pool_grad,
           .prepare = [](const OpCall& call) -> Kernel {
             const kernels::Window window = resolve_pool(call, call.shape(0));
             if (call.dtype(0) != DType::kFloat32) return plain_max_pool(window);
             return {[window](const KernelContext& c) {
               kernels::max_pool_grad(window, c.in<float>(0), c.in<float>(2), c.out<float>());
             }};
           },
           .gradient = spread_gradient});
  ops.add("MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T)",
          {.defaults = {{"data_format", "NHWC"}},
           .accepts = is_real,
           .infer = infer_max_pool_grad_grad,
           .prepare =
               [](const OpCall& call) {
                 return plain_max_pool_pick(resolve_pool(call, call.shape(0)));
               },
           .gradient = pick_gradient});
  const Attrs channels_last = {{"data_format", "NHWC"}};
  ops.add("AvgPool(value: T) -> (output: T)", {.defaults = channels_last,
                                               .accepts = is_floating,
                                               .infer = infer_average,
                                               .prepare = prepare_average,
                                               .gradient = average_gradient});
  ops.add("AvgPoolGrad(orig_input_shape: int32, grad: T) -> (output: T)",
          {.defaults = channels_last,
           .accepts = is_floating,
           .value_inputs = {0},
           .infer = infer_average,
           .prepare = prepare_average,
           .gradient = [](const GradientContext& c) {
             return std::vector<Symbol>{{}, c.graph().apply("AvgPool", {c.grad()}, c.attrs)};
           }});
}

}  // namespace hansa::internal
