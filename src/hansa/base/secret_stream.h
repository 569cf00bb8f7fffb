// Random bits that nobody can predict, for privacy noise and private sampling.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace hansa {

/// The key stream of ChaCha20.
class SecretStream {
 public:
  /// Keyed by the operating system, so that no two are alike.
  SecretStream();
  /// Keyed by a hash of `words`, to be replayed. It is only as secret as they are.
  explicit SecretStream(std::span<const uint64_t> words);
  SecretStream(const SecretStream&) = delete;
  SecretStream& operator=(const SecretStream&) = delete;
  /// Wipes the key.
  ~SecretStream();

  /// Each call gives new bits.
  void fill(std::span<uint32_t> words);
  /// Uniform in (0, 1].
  double uniform();

 private:
  std::array<unsigned char, 32> key_;
  uint64_t fills_ = 0;
  std::array<uint32_t, 128> spare_;
  size_t spare_count_ = 0;
};

}  // namespace hansa
