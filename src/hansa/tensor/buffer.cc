#include "hansa/tensor/buffer.h"

#include <memory>

namespace hansa::internal {

Buffer::Buffer(DType dtype, size_t count) {
  const size_t bytes = sizeof(Header) + count * size_of(dtype);
  header_ = new (take_block(bytes)) Header{1, dtype, count, bytes};
  if (dtype == DType::kString) {
    std::uninitialized_default_construct_n(static_cast<std::string*>(data()), count);
  } else if (!is_plain(dtype)) {
    std::uninitialized_default_construct_n(static_cast<Handle*>(data()), count);
  }
}

Buffer::Buffer(std::shared_ptr<const BufferOwner> owner) : Buffer(DType::kUInt8, 0) {
  header_->owner = std::move(owner);
}

void Buffer::destroy() noexcept {
  header_->owner.reset();
  if (header_->dtype == DType::kString) {
    std::destroy_n(static_cast<std::string*>(data()), header_->count);
  } else if (!is_plain(header_->dtype)) {
    std::destroy_n(static_cast<Handle*>(data()), header_->count);
  }
  return_block(header_, header_->block_bytes);
}

}  // namespace hansa::internal
