// The squared norm, and cross-entropy against a distribution.
#include <cmath>

#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/softmax.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

template <typename T>
void run_l2_loss(const KernelContext& c) {
  const size_t count = c.input(0).size();
  double total = 0;
  if constexpr (std::is_same_v<T, float>) {
    static const kernels::UnaryLoop square = kernels::unary_loop(kernels::UnaryOp::kSquare);
    std::array<float, 2048> block;
    for (size_t first = 0; first < count; first += block.size()) {
      const size_t length = std::min(block.size(), count - first);
      square(c.in<float>(0) + first, block.data(), length);
      total += kernels::sum(block.data(), length);
    }
  } else {
    for (const double value : c.input(0).values<T>()) total += value * value;
  }
  *c.out<T>() = static_cast<T>(static_cast<Arithmetic<T>>(total / 2));
}

void infer_cross_entropy(const OpCall& call) {
  const Shape both = broadcast_shapes(call.shape(0), call.shape(1));
  if (both.has_rank() && both.rank() != 2) {
    throw ValueError("the logits and the labels must broadcast to a matrix, got {} and {}",
                     call.shape(0), call.shape(1));
  }
  call.outputs[0].shape = {both[0]};
  call.outputs[1].shape = {both[0], both[1]};
}

/// Turns a row of logits into its gradient, and gives its loss.
template <typename T>
T cross_entropy(T* row, const T* labels, size_t classes) {
  using Real = Arithmetic<T>;
  Real loss = 0;
  if constexpr (std::is_same_v<T, float>) {
    static const kernels::UnaryLoop exponential = kernels::unary_loop(kernels::UnaryOp::kExp);
    kernels::log_softmax(row, 1, classes, row);
    for (size_t i = 0; i < classes; ++i) loss -= labels[i] * row[i];
    exponential(row, row, classes);
    for (size_t i = 0; i < classes; ++i) row[i] -= labels[i];
  } else {
    const Real top = *std::max_element(row, row + classes, std::less<Real>());
    Real total = 0;
    for (size_t i = 0; i < classes; ++i) total += std::exp(row[i] - top);
    for (size_t i = 0; i < classes; ++i) {
      const Real log_share = row[i] - top - std::log(total);
      loss -= labels[i] * log_share;
      row[i] = static_cast<T>(std::exp(log_share) - labels[i]);
    }
  }
  return static_cast<T>(loss);
}

template <typename T>
void run_rows(const Tensor& labels, const KernelContext& c) {
  const size_t classes = labels.shape()[1];
  for (size_t row = 0; row < c.output().size(); ++row) {
    c.out<T>()[row] = classes == 0 ? T(0.0F)
                                   : cross_entropy(c.out<T>(1) + row * classes,
                                                   labels.data<T>() + row * classes, classes);
  }
}

Kernel prepare_cross_entropy(const OpCall& call) {
  const TensorSpec both = call.outputs[1].spec();
  const StridedWalk logits(both.shape, {broadcast_strides(call.shape(0), both.shape)});
  const StridedWalk labels(both.shape, {broadcast_strides(call.shape(1), both.shape)});
  const auto rows = dispatch(kFloatingTypes, both.dtype, []<typename T>() { return &run_rows<T>; });
  return {.run =
              [=](const KernelContext& c) {
                Tensor targets = Tensor::borrow(both.dtype, both.shape, c.scratch);
                strided_copy(logits, c.input(0), 0, c.output(1));
                strided_copy(labels, c.input(1), 0, targets);
                rows(targets, c);
              },
          .scratch_bytes = both.shape.elements() * size_of(both.dtype)};
}

std::vector<Symbol> cross_entropy_gradient(const GradientContext& c) {
  const auto logits = [&] { return broadcast_to(c.inputs[0], shape_of(c.outputs[1])); };
  std::vector<Symbol> grads(2);
  const auto add = [&](size_t input, const Symbol& term) {
    const Symbol own = unbroadcast(term, c.inputs[input]);
    grads[input] = grads[input].is_valid() ? grads[input] + own : own;
  };
  if (c.grad().is_valid()) {
    const Symbol per_row = expand_dims(c.grad(), -1);
    add(0, per_row * c.outputs[1]);
    if (c.wanted[1]) add(1, -per_row * log_softmax(logits()));
  }
  if (const Symbol& grad = c.output_grads[1]; grad.is_valid()) {
    const Symbol shares = softmax(logits());
    add(0, (grad - reduce_sum(grad * shares, {-1}, true)) * shares);
    add(1, -grad);
  }
  return grads;
}

}  // namespace

void register_loss_ops(OpRegistry& ops) {
  ops.add(
      "L2Loss(t: T) -> (output: T)",
      {.accepts = is_floating,
       .infer = infer_scalar,
       .prepare = [](const OpCall& call) -> Kernel {
         return {
             dispatch(kFloatingTypes, call.dtype(0), []<typename T>() { return &run_l2_loss<T>; })};
       },
       .gradient = [](const GradientContext& c) { return std::vector{c.inputs[0] * c.grad()}; }});
  ops.add("SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T)",
          {.accepts = is_floating,
           .infer = infer_cross_entropy,
           .prepare = prepare_cross_entropy,
           .gradient = cross_entropy_gradient});
}

}  // namespace hansa::internal
