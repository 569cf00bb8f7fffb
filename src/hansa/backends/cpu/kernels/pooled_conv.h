// A convolution and the max pooling of 2 x 2 behind it as one step, and that step's gradients. An
// odd last row or column is in no window. A choice says which pixel of its window, from 0 to 3 in
// row-major order, is the first maximum, or the first NaN. Otherwise as in conv.h.
#pragma once

#include "hansa/backends/cpu/kernels/conv_methods.h"

namespace hansa::kernels {

/// The forward pass. It stores the pooled result and, unless they are null, the choices.
std::unique_ptr<ConvMethod> pooled_convolution(const ConvProblem& problem);

/// The same with an image in each lane, which any number of channels and filters fills. Null for a
/// stride, a dilation, bfloat16 or large images. With several channels, it may compute as
/// `conv_by_bands` does.
std::unique_ptr<ConvMethod> pooled_across_images(const ConvProblem& problem);
/// How many images go through that together.
size_t images_across();

/// A gradient of the convolution, from the pooled result's gradient and the choices. Null where it
/// is faster to spread that gradient first.
std::unique_ptr<ConvMethod> pooled_gradient(const ConvProblem& problem);
/// One from only the windows that were chosen. It runs `dense`, which takes the same arguments, if
/// a value is not finite. Null for a dilation, bfloat16 or large images.
std::unique_ptr<ConvMethod> following_choices(const ConvProblem& problem,
                                              std::unique_ptr<ConvMethod> dense);

struct ImageSizes {
  int64_t batch = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
};

/// The pooling alone, and its gradient. The sizes are those before it.
/// @{
void pool_and_choose(const ImageSizes& sizes, const float* images, float* pooled, int32_t* choices);
void spread_by_choices(const ImageSizes& sizes, const float* pooled, const int32_t* choices,
                       float* images);
/// @}

}  // namespace hansa::kernels
