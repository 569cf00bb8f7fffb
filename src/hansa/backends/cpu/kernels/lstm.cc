#include "hansa/backends/cpu/kernels/lstm.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/channels.h"
#include "hansa/backends/cpu/kernels/panels.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/lstm.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/math-inl.h"
#include "hansa/backends/cpu/kernels/slopes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// Both work on one example at one step, which starts at `at` in the trace. Short loops let the CPU
// overlap their long chains.

HWY_FLATTEN void activate(const float* projected, const float* product, const float* last_cell,
                          size_t units, const LstmTrace<float>& trace, size_t at) {
  const auto gate = [&](size_t place, float* to, const auto& activation) HWY_ATTR {
    for_each_vector(units, [&](size_t u, auto lanes) HWY_ATTR {
      const size_t from = place * units + u;
      lanes.store(activation(hn::Add(lanes.load(projected + from), lanes.load(product + from))),
                  to + at + u);
    });
  };
  const auto squash = [](Vector x) HWY_ATTR { return sigmoid(x); };
  gate(0, trace.input_gate, squash);
  gate(1, trace.forget_gate, squash);
  gate(2, trace.candidate, [](Vector x) HWY_ATTR { return tanh(x); });
  gate(3, trace.output_gate, squash);
  for_each_vector(units, [&](size_t u, auto lanes) HWY_ATTR {
    const auto own = [&](const float* part) HWY_ATTR { return lanes.load(part + at + u); };
    const Vector cell = hn::MulAdd(own(trace.forget_gate), lanes.load(last_cell + u),
                                   hn::Mul(own(trace.input_gate), own(trace.candidate)));
    const Vector cell_tanh = tanh(cell);
    lanes.store(hn::Mul(own(trace.output_gate), cell_tanh), trace.output + at + u);
    lanes.store(cell, trace.cell + at + u);
    lanes.store(cell_tanh, trace.cell_tanh + at + u);
  });
}

/// The `carried` gradients are those from the next step. That of the cell is replaced.
HWY_FLATTEN void differentiate(const LstmTrace<const float>& trace, size_t at, size_t units,
                               const float* last_cell, const float* cell_grad,
                               const float* output_grad, float* carried_cell,
                               const float* carried_output, float* gates_grad) {
  for_each_vector(units, [&](size_t u, auto lanes) HWY_ATTR {
    const Vector input = lanes.load(trace.input_gate + at + u);
    const Vector forget = lanes.load(trace.forget_gate + at + u);
    const Vector candidate = lanes.load(trace.candidate + at + u);
    const Vector output = lanes.load(trace.output_gate + at + u);
    const Vector cell_tanh = lanes.load(trace.cell_tanh + at + u);
    const Vector last = lanes.load(last_cell + u);
    const Vector dh = hn::Add(lanes.load(output_grad + at + u), lanes.load(carried_output + u));
    const Vector dc =
        hn::MulAdd(hn::Mul(dh, output), tanh_slope(cell_tanh),
                   hn::Add(lanes.load(cell_grad + at + u), lanes.load(carried_cell + u)));
    lanes.store(hn::Mul(hn::Mul(dc, candidate), sigmoid_slope(input)), gates_grad + u);
    lanes.store(hn::Mul(hn::Mul(dc, last), sigmoid_slope(forget)), gates_grad + units + u);
    lanes.store(hn::Mul(hn::Mul(dc, input), tanh_slope(candidate)), gates_grad + 2 * units + u);
    lanes.store(hn::Mul(hn::Mul(dh, cell_tanh), sigmoid_slope(output)), gates_grad + 3 * units + u);
    lanes.store(hn::Mul(dc, forget), carried_cell + u);
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(activate);
HWY_EXPORT(differentiate);

struct Lstm::Scratch {
  /// Or their gradients: steps x batch x 4 units.
  float* gates;
  /// Each step's previous output.
  float* shifted;
  float* spare;
};

namespace {

size_t padded(int64_t floats) { return (floats + 15) / 16 * 16; }

}  // namespace

Lstm::Lstm(const LstmShape& shape)
    : shape_(shape),
      project_({shape.steps * shape.batch, 4 * shape.units, shape.features}),
      input_grad_({shape.steps * shape.batch, shape.features, 4 * shape.units, false, true}),
      kernel_grad_({shape.features, 4 * shape.units, shape.steps * shape.batch, true}),
      recurrent_grad_({shape.units, 4 * shape.units, shape.steps * shape.batch, true}) {}

size_t Lstm::scratch_bytes() const {
  const int64_t trace = shape_.steps * shape_.batch * shape_.units;
  return (padded(4 * trace) + padded(trace)) * sizeof(float) +
         std::max({project_.scratch_bytes(), input_grad_.scratch_bytes(),
                   kernel_grad_.scratch_bytes(), recurrent_grad_.scratch_bytes()});
}

Lstm::Scratch Lstm::carve(void* memory) const {
  const int64_t trace = shape_.steps * shape_.batch * shape_.units;
  float* const gates = static_cast<float*>(memory);
  float* const shifted = gates + padded(4 * trace);
  return {gates, shifted, shifted + padded(trace)};
}

void Lstm::forward(const LstmInputs& inputs, const LstmTrace<float>& trace, void* scratch) const {
  const size_t batch = shape_.batch, units = shape_.units, slice = batch * units;
  const size_t run = inputs.length * slice;
  const Scratch own = carve(scratch);
  project_.run({.a = inputs.x, .b = inputs.weights, .out = own.gates, .bias = inputs.bias},
               own.spare);
  if (run != 0) {
    Panels recurrent(inputs.weights + shape_.features * 4 * units, units, 4 * units, false, batch);
    for (size_t step = 0; step < run; step += slice) {
      recurrent.multiply(step == 0 ? inputs.first_output : trace.output + step - slice);
      const float* last_cell = step == 0 ? inputs.first_cell : trace.cell + step - slice;
      for (size_t row = 0, at = step; row < batch; ++row, at += units) {
        HWY_DYNAMIC_DISPATCH(activate)
        (own.gates + 4 * at, recurrent.product(row), last_cell + row * units, units, trace, at);
      }
    }
  }
  for (float* part : {trace.input_gate, trace.cell, trace.forget_gate, trace.output_gate,
                      trace.candidate, trace.cell_tanh, trace.output})
    std::fill(part + run, part + shape_.steps * slice, 0.0f);
}

void Lstm::backward(const LstmInputs& inputs, const LstmTrace<const float>& trace,
                    const float* cell_grad, const float* output_grad,
                    const LstmGradients& gradients, void* scratch) const {
  const size_t batch = shape_.batch, units = shape_.units, slice = batch * units;
  const size_t run = inputs.length * slice, all = shape_.steps * slice;
  const size_t kernel_size = shape_.features * 4 * units;
  const Scratch own = carve(scratch);
  std::fill_n(gradients.first_cell, slice, 0.0f);
  std::fill_n(gradients.first_output, slice, 0.0f);
  std::fill(own.gates + 4 * run, own.gates + 4 * all, 0.0f);
  if (run != 0) {
    Panels recurrent(inputs.weights + kernel_size, 4 * units, units, true, batch);
    for (size_t step = run; step > 0;) {
      step -= slice;
      const float* last_cell = step == 0 ? inputs.first_cell : trace.cell + step - slice;
      for (size_t row = 0, at = step; row < batch; ++row, at += units) {
        HWY_DYNAMIC_DISPATCH(differentiate)
        (trace, at, units, last_cell + row * units, cell_grad, output_grad,
         gradients.first_cell + row * units, recurrent.product(row), own.gates + 4 * at);
      }
      recurrent.multiply(own.gates + 4 * step);
    }
    for (size_t row = 0; row < batch; ++row)
      std::copy_n(recurrent.product(row), units, gradients.first_output + row * units);
  }
  if (all != 0)
    std::copy_n(trace.output, all - slice, std::copy_n(inputs.first_output, slice, own.shifted));
  recurrent_grad_.run({.a = own.shifted, .b = own.gates, .out = gradients.weights + kernel_size},
                      own.spare);
  kernel_grad_.run({.a = inputs.x, .b = own.gates, .out = gradients.weights}, own.spare);
  input_grad_.run({.a = own.gates, .b = inputs.weights, .out = gradients.x}, own.spare);
  sum_channels({shape_.steps * batch, 4 * units}, own.gates, gradients.bias);
}

}  // namespace hansa::kernels
#endif
