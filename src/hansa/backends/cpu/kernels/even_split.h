#pragma once

#include <cstddef>

namespace hansa::kernels {

/// Cuts a positive count into the fewest parts of at most `limit`. Their sizes differ by at most
/// one, so no part is left too small to hide the latency of its instructions.
class EvenSplit {
 public:
  EvenSplit(size_t count, size_t limit)
      : parts_((count + limit - 1) / limit), size_(count / parts_), larger_(count % parts_) {}

  size_t parts() const { return parts_; }
  size_t size(size_t part) const { return size_ + (part < larger_); }
  /// How many parts, from this one on, have its size.
  size_t equal_from(size_t part) const { return (part < larger_ ? larger_ : parts_) - part; }

 private:
  size_t parts_;
  size_t size_;
  size_t larger_;
};

}  // namespace hansa::kernels
