// Internal. What `counts()` reads.
#pragma once

#include <atomic>
#include <cstdint>

namespace hansa::xla::counters {

inline std::atomic<int64_t> compiled = 0;
inline std::atomic<int64_t> loaded = 0;
inline std::atomic<int64_t> runs = 0;
inline std::atomic<int64_t> bytes_to_device = 0;
inline std::atomic<int64_t> bytes_to_host = 0;

}  // namespace hansa::xla::counters
