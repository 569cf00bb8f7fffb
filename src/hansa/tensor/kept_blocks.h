// Internal. How much the pool of `block_pool.h` keeps.
#pragma once

#include <cstddef>

namespace hansa::internal {

/// While one lives, the pool keeps blocks of any size, so that each client of a round takes over
/// the last one's memory without page faults. That adds little to the peak: a block that must be
/// new makes the pool let go of as much.
class KeptBlocks {
 public:
  KeptBlocks();
  ~KeptBlocks();
  KeptBlocks(const KeptBlocks&) = delete;
  KeptBlocks& operator=(const KeptBlocks&) = delete;
};

/// Of the large blocks that wait in the pool.
size_t pooled_bytes();

}  // namespace hansa::internal
