// Internal. The checksum of TensorFlow's record files.
#pragma once

#include <cstdint>
#include <string_view>

namespace hansa::data::internal {

/// The CRC-32C of the bytes, rotated and offset as TFRecord and event files store it.
uint32_t masked_crc32c(std::string_view bytes);

}  // namespace hansa::data::internal
