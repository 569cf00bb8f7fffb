// Reproducible random numbers. Nothing here is fit for cryptography or privacy noise.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace hansa {

/// A key for the stream that is called `label` within the stream `key`.
constexpr uint64_t derive_key(uint64_t key, uint64_t label) {
  // Two rounds of SplitMix64's finaliser, so that neither argument can cancel the other.
  const auto scramble = [](uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  };
  return scramble(scramble(key + 0x9e3779b97f4a7c15) + label);
}
uint64_t derive_key(uint64_t key, std::string_view label);

/// A key from the operating system.
uint64_t fresh_key();

/// Philox-4x32-10 (Salmon et al. 2011), the counter-based generator that TensorFlow uses.
class Philox {
 public:
  using Block = std::array<uint32_t, 4>;

  /// The 128-bit counter starts at `counter_high * 2^64 + counter_low`.
  explicit Philox(uint64_t key, uint64_t counter_high = 0, uint64_t counter_low = 0)
      : key_(key), high_(counter_high), low_(counter_low) {}

  Block next();
  void skip(uint64_t blocks);

  uint64_t key() const { return key_; }
  uint64_t counter_high() const { return high_; }
  uint64_t counter_low() const { return low_; }

 private:
  uint64_t key_;
  uint64_t high_;
  uint64_t low_;
};

/// Draws that, unlike those of `<random>`, are the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t key) : key_(key) {}

  uint64_t bits() { return derive_key(key_, draws_++); }
  /// Uniform in [0, bound), for a positive bound.
  uint64_t below(uint64_t bound);

  template <typename T>
  void shuffle(std::span<T> items) {
    for (size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

 private:
  uint64_t key_;
  uint64_t draws_ = 0;
};

}  // namespace hansa
