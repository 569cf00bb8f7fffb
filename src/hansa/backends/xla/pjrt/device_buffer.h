// Internal. Tensors in a device's memory.
#pragma once

#include "hansa/backends/xla/pjrt/plugin.h"
#include "hansa/tensor/tensor.h"

namespace hansa::xla {

/// One device. What this points to lives until the process ends.
struct Place {
  const Plugin* plugin = nullptr;
  pjrt::Client* client = nullptr;
  pjrt::Device* device = nullptr;
};

/// Null unless the tensor is all of a buffer at `place`, with the buffer's shape.
pjrt::Buffer* buffer_of(const Tensor& tensor, const Place& place);

/// Returns when the copy is complete. Throws a `TypeError` unless the dtype is plain.
Tensor copy_to_device(const Tensor& tensor, const Place& place);

/// Throws an `ExecutionError` unless the buffer has this spec.
Tensor tensor_over(OwnedBuffer buffer, const TensorSpec& spec, const Place& place);

}  // namespace hansa::xla
