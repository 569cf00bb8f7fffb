// Internal. The counted reference through which tensors share their elements.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "hansa/tensor/block_pool.h"
#include "hansa/tensor/dtype.h"

namespace hansa {

/// What keeps elements that Hansa did not allocate alive: a mapped file, another library's array,
/// or a device's memory. It is destroyed with the last tensor over them, on any thread.
class BufferOwner {
 public:
  virtual ~BufferOwner() = default;
  /// If not, its tensors have no address until something reads them, which calls `fetch`.
  virtual bool is_host() const { return true; }
  /// A copy of the elements on the host, which lives as long as this does. Threads may ask at once.
  virtual const void* fetch() const { return nullptr; }
};

}  // namespace hansa

namespace hansa::internal {

class Buffer {
 public:
  Buffer() = default;
  /// Strings and handles start empty; numbers start with any value.
  Buffer(DType dtype, size_t count);
  /// It has no elements of its own, and is never unique, so nothing writes to the owner's.
  explicit Buffer(std::shared_ptr<const BufferOwner> owner);
  Buffer(const Buffer& other) : header_(other.header_) {
    if (header_ != nullptr) header_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Buffer() {
    if (header_ != nullptr && header_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy();
    }
  }

  void* data() const { return header_ + 1; }
  bool is_unique() const {
    return header_ != nullptr && header_->references.load(std::memory_order_acquire) == 1 &&
           !header_->owner;
  }
  /// Null for Hansa's own memory.
  const BufferOwner* owner() const { return header_ == nullptr ? nullptr : header_->owner.get(); }

 private:
  struct alignas(kBlockAlignment) Header {
    std::atomic<size_t> references;
    DType dtype;
    size_t count;
    size_t block_bytes;
    std::shared_ptr<const BufferOwner> owner;
  };

  void destroy() noexcept;

  Header* header_ = nullptr;
};

}  // namespace hansa::internal
