// A whole sequence through an LSTM layer, and back. The products with the inputs and the weights'
// gradients are each one large GEMM, so only the recurrent product is done step by step.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hansa/backends/cpu/kernels/gemm.h"

namespace hansa::kernels {

/// Any size may be zero.
struct LstmShape {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t features = 0;
  int64_t units = 0;
};

struct LstmInputs {
  /// The first steps, which are run. The results of the others are zero.
  int64_t length = 0;
  /// steps x batch x features
  const float* x = nullptr;
  /// batch x units
  const float* first_cell = nullptr;
  const float* first_output = nullptr;
  /// (features + units) x 4 units. The gates are input, forget, candidate and output.
  const float* weights = nullptr;
  const float* bias = nullptr;
};

/// Each is steps x batch x units. The gates have had their activations.
template <typename Float>
struct LstmTrace {
  Float* input_gate;
  Float* cell;
  Float* forget_gate;
  Float* output_gate;
  Float* candidate;
  Float* cell_tanh;
  Float* output;
};

/// Each has the shape of that input.
struct LstmGradients {
  float* x;
  float* first_cell;
  float* first_output;
  float* weights;
  float* bias;
};

/// Prepared for one shape. Threads may share it. `scratch` holds `scratch_bytes()`, aligned to 64.
class Lstm {
 public:
  explicit Lstm(const LstmShape& shape);

  size_t scratch_bytes() const;
  void forward(const LstmInputs& inputs, const LstmTrace<float>& trace, void* scratch) const;
  /// `cell_grad` and `output_grad` are steps x batch x units.
  void backward(const LstmInputs& inputs, const LstmTrace<const float>& trace,
                const float* cell_grad, const float* output_grad, const LstmGradients& gradients,
                void* scratch) const;

 private:
  struct Scratch;
  Scratch carve(void* memory) const;

  LstmShape shape_;
  Gemm project_;
  Gemm input_grad_;
  Gemm kernel_grad_;
  Gemm recurrent_grad_;
};

}  // namespace hansa::kernels
