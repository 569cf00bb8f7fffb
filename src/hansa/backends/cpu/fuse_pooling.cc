#include <map>

#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/kernels/pooled_conv.h"
#include "hansa/ops/window.h"

namespace hansa::engine {
namespace {

using kernels::ConvPass;

constexpr const char* kRectifies = "_rectifies";

Kernel prepare_forward(const OpCall& call) {
  const bool has_bias = call.inputs.size() > 2, chooses = call.outputs.size() > 1;
  const std::shared_ptr<const kernels::ConvMethod> method = kernels::pooled_convolution(
      {internal::resolve_convolution(call.attrs, call.shape(0), call.shape(1)), ConvPass::kForward,
       has_bias,
       call.attr<bool>(kRectifies) ? kernels::Activation::kRelu : kernels::Activation::kNone});
  return {.run =
              [=](const KernelContext& c) {
                method->run({c.in<float>(0), c.in<float>(1), has_bias ? c.in<float>(2) : nullptr,
                             c.out<float>(), chooses ? c.out<int32_t>(1) : nullptr},
                            static_cast<std::byte*>(c.scratch));
              },
          .scratch_bytes = method->scratch_bytes()};
}

Kernel prepare_spread(const OpCall& call) {
  const Shape& shape = call.outputs[0].shape;
  const kernels::ImageSizes sizes{shape[0], shape[1], shape[2], shape[3]};
  return {[sizes](const KernelContext& c) {
    kernels::spread_by_choices(sizes, c.in<float>(0), c.in<int32_t>(1), c.out<float>());
  }};
}

/// `given` is the shape of the convolution's operand that the gradient reads. Null for groups too.
std::unique_ptr<kernels::ConvMethod> gradient_method(ConvPass pass, const Attrs& attrs,
                                                     const Shape& given, const Shape& result) {
  const Shape& images = pass == ConvPass::kBackwardFilter ? given : result;
  const Shape& filter = pass == ConvPass::kBackwardFilter ? result : given;
  if (images[3] != filter[2]) return nullptr;
  return kernels::pooled_gradient({internal::resolve_convolution(attrs, images, filter), pass});
}

template <ConvPass kPass>
Kernel prepare_gradient(const OpCall& call) {
  const std::shared_ptr<const kernels::ConvMethod> method =
      gradient_method(kPass, call.attrs, call.shape(0), call.outputs[0].shape);
  return {.run =
              [method](const KernelContext& c) {
                method->run({.first = c.in<float>(0),
                             .second = c.in<float>(1),
                             .result = c.out<float>(),
                             .given_choices = c.in<int32_t>(2)},
                            static_cast<std::byte*>(c.scratch));
              },
          .scratch_bytes = method->scratch_bytes()};
}

bool halves(const Program& program, const Instruction& pool) {
  if (!program.is_static_float(pool)) return false;
  const auto [rows, columns] = internal::spatial_attr(*pool.attrs, "ksize");
  const kernels::Window window =
      internal::resolve_window(*pool.attrs, program.values[pool.inputs[0]].shape, rows, columns);
  const auto is_halved = [](const kernels::WindowAxis& axis) {
    return axis.size == 2 && axis.stride == 2 && axis.pad_before == 0 &&
           axis.output == axis.input / 2;
  };
  return is_halved(window.height) && is_halved(window.width);
}

const Instruction* convolution_of(const Program& program, const Uses& uses, Id images) {
  if (const Instruction* fused = uses.source(images, "_FusedConv2D")) return fused;
  const Instruction* conv = uses.source(images, "Conv2D");
  if (conv == nullptr || !program.is_static_float(*conv)) return nullptr;
  const auto shape = [&](size_t input) { return program.values[conv->inputs[input]].shape; };
  return shape(0)[3] == shape(1)[2] ? conv : nullptr;
}

void join_poolings(Program& program) {
  static const OpDef forward = fused_op("_PooledConv2D", prepare_forward);
  static const OpDef spread = fused_op("_SpreadByChoices", prepare_spread);
  const Uses uses(program);
  std::map<std::pair<Id, Id>, std::vector<Instruction*>> gradients;
  for (Instruction& gradient : program.code) {
    if (gradient.is("MaxPoolGrad") && halves(program, gradient))
      gradients[{gradient.inputs[0], gradient.inputs[1]}].push_back(&gradient);
  }
  for (Instruction& pool : program.code) {
    if (!pool.is("MaxPool") || !halves(program, pool)) continue;
    const Id images = pool.inputs[0], pooled = pool.outputs[0];
    const Instruction* conv = convolution_of(program, uses, images);
    const std::vector<Instruction*>& own = gradients[{images, pooled}];
    if (conv == nullptr || uses.count(images) != 1 + std::ssize(own)) continue;
    Attrs attrs = *conv->attrs;
    attrs[kRectifies] = has_role(*conv, Role::kRelu);
    pool = *conv;
    pool.op = &forward;
    pool.attrs = std::make_shared<const Attrs>(std::move(attrs));
    pool.outputs = {pooled};
    if (own.empty()) continue;
    pool.outputs.push_back(program.add_value({DType::kInt32, program.values[pooled].shape}));
    for (Instruction* gradient : own) {
      gradient->op = &spread;
      gradient->inputs = {gradient->inputs[2], pool.outputs[1]};
    }
  }
}

void read_choices(Program& program) {
  static const OpDef to_input =
      fused_op("_PooledConv2DBackpropInput", prepare_gradient<ConvPass::kBackwardInput>);
  static const OpDef to_filter =
      fused_op("_PooledConv2DBackpropFilter", prepare_gradient<ConvPass::kBackwardFilter>);
  const Uses uses(program);
  for (Instruction& gradient : program.code) {
    const bool of_filter = gradient.is("Conv2DBackpropFilter");
    if ((!of_filter && !gradient.is("Conv2DBackpropInput")) || !program.is_static(gradient))
      continue;
    const Instruction* spread = uses.source(gradient.inputs[2], "_SpreadByChoices");
    const Id given = gradient.inputs[of_filter ? 0 : 1];
    if (spread == nullptr ||
        !gradient_method(of_filter ? ConvPass::kBackwardFilter : ConvPass::kBackwardInput,
                         *gradient.attrs, program.values[given].shape,
                         program.values[gradient.outputs[0]].shape)) {
      continue;
    }
    gradient.op = of_filter ? &to_filter : &to_input;
    gradient.inputs = {given, spread->inputs[0], spread->inputs[1]};
  }
}

}  // namespace

void fuse_pooling(Program& program) {
  join_poolings(program);
  read_choices(program);
  remove_dead_code(program);
}

}  // namespace hansa::engine
