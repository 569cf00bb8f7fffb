// The matrix product and the bias that follows it.
#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/matmul.h"

namespace hansa::internal {

kernels::GemmShape resolve_matmul(const OpCall& call) {
  const Shape a = call.shape_of_rank(0, 2);
  const Shape b = call.shape_of_rank(1, 2);
  const bool transpose_a = call.attr<bool>("transpose_a");
  const bool transpose_b = call.attr<bool>("transpose_b");
  const int64_t columns = a[transpose_a ? 0 : 1];
  const int64_t rows = b[transpose_b ? 1 : 0];
  if (columns != kUnknown && rows != kUnknown && columns != rows) {
    throw ValueError("the first matrix has {} columns, but the second has {} rows", columns, rows);
  }
  return {a[transpose_a ? 1 : 0],
          b[transpose_b ? 0 : 1],
          std::max(columns, rows),
          transpose_a,
          transpose_b,
          is_in_bfloat16(call.attrs),
          call.dtype(1) == DType::kBFloat16};
}

namespace {

template <typename T>
void multiply_plainly(const kernels::GemmShape& s, const KernelContext& c) {
  for (int64_t row = 0; row < s.m && s.n > 0; ++row) {
    for (int64_t column = 0; column < s.n; ++column) {
      Arithmetic<T> total{};
      for (int64_t i = 0; i < s.k; ++i) {
        const Arithmetic<T> a = c.in<T>(0)[s.transpose_a ? i * s.m + row : row * s.k + i];
        const Arithmetic<T> b = c.in<T>(1)[s.transpose_b ? column * s.k + i : i * s.n + column];
        total = kAdd(total, kMultiply(a, b));
      }
      c.out<T>()[row * s.n + column] = static_cast<T>(total);
    }
  }
}

Kernel prepare_matmul(const OpCall& call) {
  const kernels::GemmShape shape = resolve_matmul(call);
  if (call.dtype(0) != DType::kFloat32) {
    const auto multiply =
        dispatch(kNumericTypes, call.dtype(0), []<typename T>() { return &multiply_plainly<T>; });
    return {[=](const KernelContext& c) { multiply(shape, c); }};
  }
  const kernels::Gemm gemm(shape);
  return {.run =
              [gemm](const KernelContext& c) {
                gemm.run({c.in<float>(0), c.in<float>(1), c.out<float>()}, c.scratch);
              },
          .scratch_bytes = gemm.scratch_bytes()};
}

std::vector<Symbol> matmul_gradient(const GradientContext& c) {
  const bool flip_a = get_attr<bool>(c.attrs, "transpose_a");
  const bool flip_b = get_attr<bool>(c.attrs, "transpose_b");
  const Symbol& a = c.inputs[0];
  const Symbol& b = c.inputs[1];
  std::vector<Symbol> grads(2);
  if (c.wanted[0])
    grads[0] = flip_a ? matmul(b, c.grad(), flip_b, true) : matmul(c.grad(), b, false, !flip_b);
  if (c.wanted[1])
    grads[1] = flip_b ? matmul(c.grad(), a, true, flip_a) : matmul(a, c.grad(), !flip_a, false);
  return grads;
}

/// The axis that a bias is added along.
int channel_axis(const OpCall& call) {
  const auto& format = call.attr<std::string>("data_format");
  if (format != "NHWC" && format != "NCHW")
    throw ValueError("the data format must be NHWC or NCHW, got {:?}", format);
  const Shape& shape = call.shape(0);
  if (shape.has_rank() && shape.rank() < 2)
    throw ValueError("expected a rank of 2 or more, got the shape {}", shape);
  return format == "NCHW" ? 1 : -1;
}

/// The axes after that one, of a known rank.
Shape inner_shape(const OpCall& call) {
  return channel_axis(call) == 1 ? call.shape(0).slice(2) : Shape();
}

void infer_bias_add(const OpCall& call) {
  const int axis = channel_axis(call);
  const auto length = Shape{call.shape(0)[axis]}.merge(call.shape_of_rank(1, 1));
  if (!length)
    throw ValueError("a bias of shape {} does not fit axis {} of {}", call.shape(1), axis,
                     call.shape(0));
  call.outputs[0].shape = call.shape(0).with_dim(axis, (*length)[0]);
}

template <typename T>
void sum_channels(size_t inner, const KernelContext& c) {
  const size_t channels = c.output().size();
  const size_t rows = c.input(0).size() == 0 ? 0 : c.input(0).size() / (channels * inner);
  if constexpr (std::is_same_v<T, float>) {
    if (inner == 1) return kernels::sum_rows(c.in<float>(0), rows, channels, c.out<float>());
  }
  for (size_t channel = 0; channel < channels; ++channel) {
    Arithmetic<T> total{};
    for (size_t row = 0; row < rows; ++row) {
      for (const T& value : std::span(c.in<T>(0) + (row * channels + channel) * inner, inner))
        total = kAdd(total, Arithmetic<T>(value));
    }
    c.out<T>()[channel] = static_cast<T>(total);
  }
}

Kernel prepare_bias_grad(const OpCall& call) {
  const auto sum =
      dispatch(kNumericTypes, call.dtype(0), []<typename T>() { return &sum_channels<T>; });
  return {[sum, inner = inner_shape(call).elements()](const KernelContext& c) { sum(inner, c); }};
}

}  // namespace

void register_matmul_ops(OpRegistry& ops) {
  ops.add("MatMul(a: T, b: T) -> (product: T)",
          {.defaults = {{"transpose_a", false}, {"transpose_b", false}},
           .accepts = is_numeric,
           .infer =
               [](const OpCall& call) {
                 const kernels::GemmShape shape = resolve_matmul(call);
                 call.outputs[0].shape = {shape.m, shape.n};
               },
           .prepare = prepare_matmul,
           .gradient = matmul_gradient});

  OpDef bias_add = binary_op(kNumericTypes, kAdd, kernels::BinaryOp::kAdd);
  bias_add.defaults = {{"data_format", "NHWC"}};
  bias_add.infer = infer_bias_add;
  bias_add.prepare = [add = bias_add.prepare](const OpCall& call) {
    std::array inputs = {call.inputs[0], call.inputs[1]};
    inputs[1].shape =
        call.shape(1).concat(Shape(std::vector<int64_t>(inner_shape(call).rank(), 1)));
    return add({call.node_name, call.attrs, inputs, call.outputs});
  };
  bias_add.gradient = [](const GradientContext& c) {
    return std::vector{c.grad(), c.graph().apply("BiasAddGrad", {c.grad()}, c.attrs)};
  };
  ops.add("BiasAdd(value: T, bias: T) -> (output: T)", bias_add);
  ops.add(
      "BiasAddGrad(out_backprop: T) -> (output: T)",
      {.defaults = bias_add.defaults,
       .accepts = is_numeric,
       .infer =
           [](const OpCall& call) { call.outputs[0].shape = {call.shape(0)[channel_axis(call)]}; },
       .prepare = prepare_bias_grad,
       .gradient =
           [](const GradientContext& c) {
             return std::vector{
                 c.graph().apply("BiasAdd", {zeros_like(c.inputs[0]), c.grad()}, c.attrs)};
           }});
}

}  // namespace hansa::internal
