// Internal. The clip and the noise that a site applies itself, whatever the program did.
#pragma once

#include <vector>

#include "hansa/sites/serve_settings.h"
#include "hansa/tensor/tensor.h"

namespace hansa::sites {

/// Scales the tensors down to the clip, in their joint L2 norm, and adds Gaussian noise from the
/// operating system's key. If that norm is not finite, the result is noise alone.
std::vector<Tensor> clipped_and_noised(const std::vector<Tensor>& values,
                                       const NoiseSettings& noise);

}  // namespace hansa::sites
