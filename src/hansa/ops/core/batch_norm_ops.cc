// Fused batch normalisation and its gradient. As on TensorFlow's CPU, the first two reserve spaces
// are the mean and the uncorrected variance that were used.
#include <cmath>

#include "hansa/backends/cpu/kernels/channels.h"
#include "hansa/ops/core/backward_formulas.h"
#include "hansa/ops/math.h"
#include "hansa/tensor/convert.h"

namespace hansa::internal {
namespace {

bool channels_first(const OpCall& call) {
  const auto& format = call.attr<std::string>("data_format");
  if (format != "NHWC" && format != "NCHW" && format != "NDHWC" && format != "NCDHW")
    throw ValueError("the data format must be NHWC, NCHW, NDHWC or NCDHW, got {:?}", format);
  return format[1] == 'C';
}

/// Checks `x`, and that the `vectors` have one value per channel. Gives their shape.
Shape channel_shape(const OpCall& call, const Shape& x, std::initializer_list<size_t> vectors) {
  if (x.has_rank() && x.rank() != 4 && x.rank() != 5)
    throw ValueError("the input must have rank 4 or 5, got the shape {}", x);
  Shape channels = {x[channels_first(call) ? 1 : -1]};
  for (const size_t input : vectors) {
    if (call.dtype(input) != DType::kFloat32)
      throw TypeError("input {} must be float32, got {}", input, call.dtype(input));
    const std::optional<Shape> merged = channels.merge(call.shape(input));
    if (!merged) {
      throw ValueError("input {} must have the shape {}, one value per channel of {}, got {}",
                       input, channels, x, call.shape(input));
    }
    channels = *merged;
  }
  return channels;
}

struct Normalization {
  explicit Normalization(const OpCall& call)
      : epsilon(call.attr<float>("epsilon")), training(call.attr<bool>("is_training")) {
    const Shape& x = call.shape(0);
    const int axis = channels_first(call) ? 1 : x.rank() - 1;
    layout.channels = x[axis];
    if (x.elements() == 0) return;
    layout.outer = x.slice(0, axis).elements();
    layout.inner = x.slice(axis + 1).elements();
  }

  float count() const { return static_cast<float>(layout.outer * layout.inner); }

  kernels::ChannelLayout layout;
  float epsilon;
  bool training;
};

void infer_forward(const OpCall& call) {
  const bool reads_moments =
      !call.attr<bool>("is_training") || call.attr<float>("exponential_avg_factor") != 1;
  const Shape channels = reads_moments ? channel_shape(call, call.shape(0), {1, 2, 3, 4})
                                       : channel_shape(call, call.shape(0), {1, 2});
  call.shape_of_rank(3, 1);
  call.shape_of_rank(4, 1);
  call.outputs[0].shape = call.shape(0);
  for (size_t output = 1; output < call.outputs.size(); ++output)
    call.outputs[output].shape = output < 5 ? channels : Shape();
}

void measure_batch(const Normalization& norm, float factor, const KernelContext& c) {
  auto* const mean = c.out<float>(3);
  auto* const variance = c.out<float>(4);
  const float count = norm.count();
  kernels::sum_channels(norm.layout, c.in<float>(0), mean);
  for (size_t i = 0; i < norm.layout.channels; ++i) mean[i] /= count;
  kernels::sum_channel_squares(norm.layout, c.in<float>(0), mean, variance);
  const auto moved = [&](size_t input, size_t i, float target) {
    return factor == 1 ? target : (1 - factor) * c.in<float>(input)[i] + factor * target;
  };
  for (size_t i = 0; i < norm.layout.channels; ++i) {
    variance[i] /= count;
    c.out<float>(1)[i] = moved(3, i, mean[i]);
    c.out<float>(2)[i] = moved(4, i, variance[i] * (count / std::max(count - 1, 1.0F)));
  }
}

Kernel prepare_forward(const OpCall& call) {
  const Normalization norm(call);
  const size_t channels = norm.layout.channels;
  const auto run = [=,
                    factor = call.attr<float>("exponential_avg_factor")](const KernelContext& c) {
    if (norm.training) {
      measure_batch(norm, factor, c);
    } else {
      for (const size_t output : {1, 2, 3, 4})
        std::copy_n(c.in<float>(4 - output % 2), channels, c.out<float>(output));
    }
    auto* const scale = static_cast<float*>(c.scratch);
    for (size_t i = 0; i < channels; ++i)
      scale[i] = c.in<float>(1)[i] / std::sqrt(c.out<float>(4)[i] + norm.epsilon);
    kernels::map_channels(norm.layout, {c.out<float>(3), scale, c.in<float>(2)}, c.in<float>(0),
                          c.out<float>());
    if (c.outputs.size() > 5) *c.out<float>(5) = 0;
  };
  return {run, {{0, 0}}, channels * sizeof(float)};
}

void infer_backward(const OpCall& call) {
  const std::optional<Shape> x = call.shape(0).merge(call.shape(1));
  if (!x) {
    throw ValueError("the gradient must have the input's shape {}, got {}", call.shape(1),
                     call.shape(0));
  }
  call.outputs[0].shape = *x;
  call.outputs[1].shape = call.outputs[2].shape = channel_shape(call, *x, {2, 3, 4});
  call.outputs[3].shape = call.outputs[4].shape = {0};
}

void run_backward(const Normalization& norm, const KernelContext& c) {
  const size_t channels = norm.layout.channels;
  const auto* const grad = c.in<float>(0);
  const auto* const mean = c.in<float>(3);
  auto* const scale_grad = c.out<float>(1);
  auto* const offset_grad = c.out<float>(2);
  kernels::sum_channels(norm.layout, grad, offset_grad);
  kernels::sum_channel_products(norm.layout, c.in<float>(1), mean, grad, scale_grad);
  // In training, x also acts through the variance, which gives the slope, and through the mean.
  auto* const direct = static_cast<float*>(c.scratch);
  float* const slope = direct + channels;
  float* const shift = slope + channels;
  for (size_t i = 0; i < channels; ++i) {
    const float precision = 1 / std::sqrt(c.in<float>(4)[i] + norm.epsilon);
    if (norm.layout.outer > 0) scale_grad[i] *= precision;
    direct[i] = c.in<float>(2)[i] * precision;
    slope[i] = norm.training ? -direct[i] * precision * scale_grad[i] / norm.count() : 0;
    shift[i] = norm.training ? -direct[i] * offset_grad[i] / norm.count() : 0;
  }
  if (norm.training) {
    kernels::map_channels_and_add(norm.layout, {mean, slope, shift}, c.in<float>(1), grad, direct,
                                  c.out<float>());
  } else {
    kernels::map_channels(norm.layout, {shift, direct, shift}, grad, c.out<float>());
  }
}

Kernel prepare_backward(const OpCall& call) {
  const Normalization norm(call);
  return {[norm](const KernelContext& c) { run_backward(norm, c); },
          {{0, 0}},
          3 * norm.layout.channels * sizeof(float)};
}

template <typename From, typename To>
void convert_all(const Tensor& from, Tensor& to) {
  std::ranges::transform(from.values<From>(), to.mutable_data<To>(), convert<To, From>);
}

/// Lets a float32 kernel take 16-bit images, and give them as its first output.
template <typename Half>
void run_widened(const Kernel& kernel, KernelContext c) {
  std::vector<Tensor*> inputs(c.inputs.begin(), c.inputs.end());
  std::vector<Tensor> widened(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index]->dtype() != kDTypeOf<Half>) continue;
    widened[index] = Tensor(DType::kFloat32, inputs[index]->shape());
    convert_all<Half, float>(*std::exchange(inputs[index], &widened[index]), widened[index]);
  }
  std::vector<Tensor*> outputs(c.outputs.begin(), c.outputs.end());
  Tensor images(DType::kFloat32, outputs[0]->shape());
  Tensor& result = *std::exchange(outputs[0], &images);
  c.inputs = inputs;
  c.outputs = outputs;
  kernel.run(c);
  convert_all<float, Half>(images, result);
}

template <Kernel (*kPrepare)(const OpCall&)>
Kernel prepare_for_dtype(const OpCall& call) {
  Kernel kernel = kPrepare(call);
  if (call.dtype(0) == DType::kFloat32) return kernel;
  const auto run = call.dtype(0) == DType::kFloat16 ? run_widened<Float16> : run_widened<BFloat16>;
  return {[=](const KernelContext& c) { run(kernel, c); }, {}, kernel.scratch_bytes};
}

/// As in TensorFlow, no gradient flows through the moments that go in or come out.
std::vector<Symbol> forward_gradient(const GradientContext& c) {
  if (!c.grad().is_valid()) return {};
  const bool training = get_attr<bool>(c.attrs, "is_training");
  const std::span<const Symbol> moments = training ? c.outputs : c.inputs;
  const auto& format = get_attr<std::string>(c.attrs, "data_format");
  // TensorFlow's CPU has the gradient of inference only for channels that come last.
  const bool turned = !training && format[1] == 'C';
  const std::string turned_format = turned ? "N" + format.substr(2) + "C" : format;
  const auto turn = [&](const Symbol& x, const std::string& from, const std::string& to) {
    std::vector<int32_t> order;
    for (const char axis : to) order.push_back(static_cast<int32_t>(from.find(axis)));
    return turned ? transpose(x, order) : x;
  };
  const BuiltNode& node =
      c.graph().add("FusedBatchNormGradV2",
                    {turn(c.grad(), format, turned_format),
                     turn(c.inputs[0], format, turned_format), c.inputs[1], moments[3], moments[4]},
                    {{"epsilon", get_attr<float>(c.attrs, "epsilon")},
                     {"data_format", turned_format},
                     {"is_training", training}});
  return {turn(c.graph().output(node, 0), turned_format, format), c.graph().output(node, 1),
          c.graph().output(node, 2)};
}

}  // namespace

void register_batch_norm_ops(OpRegistry& ops) {
  const OpDef backward{
      .defaults = {{"epsilon", 0.0001F}, {"data_format", "NHWC"}, {"is_training", true}},
      .accepts = [](DType dtype) { return is_floating(dtype) && dtype != DType::kFloat64; },
      .infer = infer_backward,
      .prepare = prepare_for_dtype<prepare_backward>,
      .gradient = batch_norm_grad_gradient};
  OpDef forward{.defaults = backward.defaults,
                .accepts = backward.accepts,
                .infer = infer_forward,
                .prepare = prepare_for_dtype<prepare_forward>,
                .gradient = forward_gradient};
  forward.defaults.emplace("exponential_avg_factor", 1.0F);
  for (const std::string_view version : {"", "V2", "V3"}) {
    const char moment = version.empty() ? 'T' : 'U';
    const bool third = version == "V3";
    const std::string reserves = fmt::format("reserve_space_1: {0}, reserve_space_2: {0}{1}",
                                             moment, third ? ", reserve_space_3: U" : "");
    ops.add(fmt::format("FusedBatchNorm{0}(x: T, scale: {1}, offset: {1}, mean: {1}, variance: {1})"
                        " -> (y: T, batch_mean: {1}, batch_variance: {1}, {2})",
                        version, moment, reserves),
            forward);
    ops.add(fmt::format("FusedBatchNormGrad{0}(y_backprop: T, x: T, scale: {1}, {2}) -> "
                        "(x_backprop: T, scale_backprop: {3}, offset_backprop: {3}, "
                        "reserve_space_{4}: {3}, reserve_space_{5}: {3})",
                        version, version.empty() ? "T" : "float32", reserves, moment, third ? 4 : 3,
                        third ? 5 : 4),
            backward);
  }
}

}  // namespace hansa::internal
