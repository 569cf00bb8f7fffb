// Memory for a kernel's part, whose size is known only as it runs.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "hansa/tensor/block_pool.h"

namespace hansa::kernels {

/// Floats with any values, aligned to 64.
class Workspace {
 public:
  // The pool hands a block out again only for the same size. Pages that nobody touches are free.
  explicit Workspace(size_t count)
      : bytes_(std::bit_ceil(std::max<size_t>(count, 1) * sizeof(float))),
        data_(static_cast<float*>(internal::take_block(bytes_))) {}
  ~Workspace() { internal::return_block(data_, bytes_); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  float* data() const { return data_; }

 private:
  size_t bytes_;
  float* data_;
};

}  // namespace hansa::kernels
