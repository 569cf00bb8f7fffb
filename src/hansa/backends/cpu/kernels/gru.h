// The steps of a GRU layer over a whole sequence, and back. The products with the inputs and the
// weights' gradients are not part of them.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// Any size may be zero. The gates are update, reset and candidate, or with `reset_first` reset,
/// update and candidate. The reset gate applies after the recurrent product.
struct GruShape {
  size_t steps = 0;
  size_t batch = 0;
  size_t units = 0;
  bool reset_first = false;
};

template <typename Float>
struct GruTrace {
  /// steps x batch x 3 units, after their activations.
  Float* gates;
  /// steps x batch x units: the candidate's part of the recurrent product, with its bias.
  Float* memory;
};

/// `projected` is the inputs' share of the gates, and may be `trace.gates`. `first` is batch x
/// units, `kernel` is units x 3 units, and `outputs` is steps x batch x units.
void run_gru(const GruShape& shape, const float* projected, const float* first, const float* kernel,
             const float* bias, float* outputs, const GruTrace<float>& trace);

struct GruGradients {
  /// It may be the trace's gates.
  float* projected;
  /// Of each step's recurrent product.
  float* product;
  float* first;
};

/// `previous` has the output before each step, and `grad` is that of the outputs.
void run_gru_backward(const GruShape& shape, const float* kernel, const float* previous,
                      const GruTrace<const float>& trace, const float* grad,
                      const GruGradients& gradients);

}  // namespace hansa::kernels
