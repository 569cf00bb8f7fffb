// The ways to compute a convolution or one of its gradients, among which conv.cc chooses.
#pragma once

#include <cstddef>
#include <memory>

#include "hansa/backends/cpu/kernels/conv.h"

namespace hansa::kernels {

struct TileKernel;

/// Which of a convolution's three arrays is computed from the other two.
enum class ConvPass { kForward, kBackwardInput, kBackwardFilter };

struct ConvProblem {
  ConvShape shape;
  ConvPass pass = ConvPass::kForward;
  bool has_bias = false;
  Activation activation = Activation::kNone;
};

/// The two given arrays are in the order input, filter, output.
struct ConvArgs {
  const float* first = nullptr;
  const float* second = nullptr;
  const float* bias = nullptr;
  float* result = nullptr;
  /// For pooled_conv.h: those that the forward pass stores, and those that a gradient reads.
  int32_t* choices = nullptr;
  const int32_t* given_choices = nullptr;
};

/// One pass, prepared for one shape. Threads may share it.
class ConvMethod {
 public:
  virtual ~ConvMethod() = default;

  virtual size_t scratch_bytes() const = 0;
  virtual void run(const ConvArgs& args, std::byte* scratch) const = 0;
};

/// The one that conv.h takes.
std::unique_ptr<ConvMethod> best_method(const ConvProblem& problem);

/// Copies the windows into a matrix, a few lines of output at a time, and calls `Gemm`.
/// It takes every shape.
std::unique_ptr<ConvMethod> conv_by_patches(const ConvProblem& problem);

/// One packed product, whose windows are gathered as they are packed, in bfloat16 if the shape says
/// so. Null if a size is zero. `tile` is as in packed_product.h.
std::unique_ptr<ConvMethod> conv_by_packing(const ConvProblem& problem,
                                            const TileKernel* tile = nullptr);

/// Gives `method` copies of the arrays that are rounded to bfloat16. Only this, patches,
/// packing and Winograd's method heed `ConvShape::in_bfloat16`.
std::unique_ptr<ConvMethod> on_rounded_copies(const ConvProblem& problem,
                                              std::unique_ptr<ConvMethod> method);

/// Multiplies the arrays where they lie, and skips the taps that fall on padding. Null if a window
/// or a tap meets only padding, for a dilated width except in the filter's gradient, and for a
/// stride in the input's gradient.
std::unique_ptr<ConvMethod> conv_by_taps(const ConvProblem& problem);

/// The outputs along an axis whose windows reach at most half way into the padding.
struct Interior {
  explicit Interior(const WindowAxis& axis);

  bool contains(int64_t output) const { return output >= first && output < first + count; }

  int64_t first;
  int64_t count;
};

/// The forward pass by taps, but for the outputs that are interior on both axes. Null as above.
std::unique_ptr<ConvMethod> rim_by_taps(const ConvProblem& problem);

/// Winograd's method, for square filters of side 3 or 5, or of side 3 at a stride of 2, without
/// dilation; else null, as for the filter's gradient if some outputs are not interior. An input
/// that is not finite spoils its whole tile of outputs, and not only those that it touches.
std::unique_ptr<ConvMethod> conv_by_winograd(const ConvProblem& problem);
/// Whether that method takes the problem, and saves more products than its transforms cost.
bool winograd_pays(const ConvProblem& problem);

/// Winograd's method gives a window of zeros the rounding errors of its neighbours, and a ReLU
/// would then pass a gradient there. With this, a forward pass gives zero for it, if its bias is
/// zero. `method` may be null.
std::unique_ptr<ConvMethod> exact_on_blanks(const ConvProblem& problem,
                                            std::unique_ptr<ConvMethod> method);
/// Whether any filter's is, or there is none. Beside any other, that error is ordinary rounding.
bool has_zero_bias(const ConvProblem& problem, const ConvArgs& args);

/// At stride 1 the input's gradient is the output's gradient convolved with the mirrored filter.
/// `forward` is that convolution, of the shape `mirrored(shape)`.
/// @{
ConvShape mirrored(const ConvShape& shape);
std::unique_ptr<ConvMethod> input_gradient_by(std::unique_ptr<ConvMethod> forward,
                                              const ConvShape& shape);
/// @}

/// The forward pass by Winograd's method along the height alone, whose transforms are cheap with
/// few channels. Null unless the filter is 5 high, without stride or dilation, and every output is
/// interior. An input that is not finite spoils up to 8 lines in the columns that it touches.
std::unique_ptr<ConvMethod> conv_by_bands(const ConvProblem& problem);
bool suits_bands(const Window& window);

/// The forward pass with a line of output along the lanes, which fills them with any number of
/// filters. Null unless the filter is 3 or 5 high, without stride or dilation, and the image small.
std::unique_ptr<ConvMethod> conv_by_lines(const ConvProblem& problem);

/// Computes a gradient from only those of the output's gradients that are not zero. It runs `dense`
/// instead if their share seems to exceed `most_nonzero`, or if a value is not finite. It returns
/// `dense` itself for the forward pass, for a dilation, and for large images.
std::unique_ptr<ConvMethod> skipping_zeros(const ConvProblem& problem, double most_nonzero,
                                           std::unique_ptr<ConvMethod> dense);

/// Calls oneDNN. Null if that has no fast code for the shape.
std::unique_ptr<ConvMethod> conv_by_library(const ConvProblem& problem);

/// Rounds a size up so that the next piece of scratch is aligned too.
constexpr size_t pad_scratch(size_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace hansa::kernels
