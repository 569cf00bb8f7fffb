// Softmax and its loss.
#include <cmath>

#include "hansa/backends/cpu/kernels/softmax.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/labels.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

/// For the dtypes that have no vector kernel: log(sum(exp(row))).
template <typename T>
double log_partition(const T* row, size_t classes) {
  double top = row[0];
  for (size_t index = 1; index < classes; ++index) top = std::max<double>(top, row[index]);
  double total = 0;
  for (size_t index = 0; index < classes; ++index) total += std::exp(row[index] - top);
  return top + std::log(total);
}

template <typename T>
T rounded(double value) {
  return static_cast<T>(static_cast<Arithmetic<T>>(value));
}

template <typename T, bool kLog>
void run_softmax(const KernelContext& c) {
  if (c.output().size() == 0) return;
  const auto classes = static_cast<size_t>(c.output().shape()[-1]);
  const size_t rows = c.output().size() / classes;
  if constexpr (std::is_same_v<T, float>) {
    (kLog ? kernels::log_softmax : kernels::softmax)(c.in<float>(0), rows, classes, c.out<float>());
  } else {
    for (size_t first = 0; first < rows * classes; first += classes) {
      const double partition = log_partition(c.in<T>(0) + first, classes);
      for (size_t index = first; index < first + classes; ++index) {
        const double log_share = c.in<T>(0)[index] - partition;
        c.out<T>()[index] = rounded<T>(kLog ? log_share : std::exp(log_share));
      }
    }
  }
}

template <bool kLog>
Kernel prepare_softmax(const OpCall& call) {
  return {
      dispatch(kFloatingTypes, call.dtype(0), []<typename T>() { return &run_softmax<T, kLog>; }),
      {{0, 0}}};
}

void infer_softmax(const OpCall& call) {
  if (call.shape(0).is_scalar()) throw ValueError("the logits must have a rank of 1 or more");
  infer_like_input(call);
}

void infer_cross_entropy(const OpCall& call) {
  const Shape logits = call.shape_of_rank(0, 2);
  const auto rows = logits.slice(0, 1).merge(call.shape_of_rank(1, 1));
  if (!rows)
    throw ValueError("logits of shape {} need one label per row, got {}", logits, call.shape(1));
  if (logits[1] == 0) throw ValueError("there must be at least one class");
  if (call.dtype(1) != DType::kInt32 && call.dtype(1) != DType::kInt64) {
    throw TypeError("the labels must be int32 or int64, got {}", call.dtype(1));
  }
  call.outputs[0].shape = *rows;
  call.outputs[1].shape = rows->concat({logits[1]});
}

template <typename T>
void run_cross_entropy(const KernelContext& c) {
  const size_t rows = c.input(1).size();
  const int64_t classes = c.input(0).shape().dims()[1];
  auto* labels = static_cast<int64_t*>(c.scratch);
  read_labels(c.input(1), classes, labels);
  if constexpr (std::is_same_v<T, float>) {
    kernels::softmax_cross_entropy(c.in<float>(0), labels, rows, classes, c.out<float>(0),
                                   c.out<float>(1));
  } else {
    for (size_t row = 0; row < rows; ++row) {
      const T* logits = c.in<T>(0) + row * classes;
      const double partition = log_partition(logits, classes);
      c.out<T>(0)[row] = rounded<T>(partition - logits[labels[row]]);
      for (int64_t index = 0; index < classes; ++index) {
        c.out<T>(1)[row * classes + index] =
            rounded<T>(std::exp(logits[index] - partition) - (index == labels[row] ? 1 : 0));
      }
    }
  }
}

Kernel prepare_cross_entropy(const OpCall& call) {
  return {
      dispatch(kFloatingTypes, call.dtype(0), []<typename T>() { return &run_cross_entropy<T>; }),
      {{1, 0}},
      call.shape(1).elements() * sizeof(int64_t)};
}

Symbol sum_last(const Symbol& x) { return reduce_sum(x, std::vector{-1}, true); }

Symbol through_softmax(const Symbol& shares, const Symbol& grad) {
  return (grad - sum_last(grad * shares)) * shares;
}

}  // namespace

void register_softmax_ops(OpRegistry& ops) {
  ops.add("Softmax(logits: T) -> (softmax: T)",
          {.accepts = is_floating,
           .infer = infer_softmax,
           .prepare = prepare_softmax<false>,
           .gradient = [](const GradientContext& c) {
             return std::vector{through_softmax(c.outputs[0], c.grad())};
           }});
  ops.add("LogSoftmax(logits: T) -> (logsoftmax: T)",
          {.accepts = is_floating,
           .infer = infer_softmax,
           .prepare = prepare_softmax<true>,
           .gradient = [](const GradientContext& c) {
             return std::vector{c.grad() - sum_last(c.grad()) * exp(c.outputs[0])};
           }});
  ops.add(
      "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> (loss: T, backprop: T)",
      {.accepts = is_floating,
       .infer = infer_cross_entropy,
       .prepare = prepare_cross_entropy,
       .gradient = [](const GradientContext& c) {
         const Symbol& of_backprop = c.output_grads[1];
         if (!of_backprop.is_valid()) return std::vector{expand_dims(c.grad(), -1) * c.outputs[1]};
         const Symbol grad =
             through_softmax(c.graph().apply("Softmax", {c.inputs[0]}), of_backprop);
         return std::vector{c.grad().is_valid() ? grad + expand_dims(c.grad(), -1) * c.outputs[1]
                                                : grad};
       }});
}

}  // namespace hansa::internal
