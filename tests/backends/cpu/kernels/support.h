// What the kernels' tests share: a run per instruction set, and arrays that fault past their end.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInf = std::numeric_limits<float>::infinity();

/// Floats that end `slack` floats before an inaccessible page. That catches what AddressSanitizer
/// does not see: masked loads and stores, and oneDNN's generated code. They start as NaN.
class Array {
 public:
  explicit Array(size_t size, size_t slack = 0);
  Array(const std::vector<float>& values, size_t slack = 0);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  /// Room for `bytes` bytes, aligned to 64.
  static Array scratch(size_t bytes) { return Array((bytes + 63) / 64 * 16); }

  operator float*() const { return data_; }
  std::vector<float> values() const { return {data_, data_ + size_}; }

 private:
  size_t size_;
  size_t mapped_bytes_;
  char* mapping_;
  float* data_;
};

/// A sum in double precision, with the size of its terms, which bounds a float sum's error.
struct Sum {
  double value = 0;
  double scale = 0;

  void add(double term) {
    value += term;
    scale += term < 0 ? -term : term;
  }
};

testing::AssertionResult matches(const float* actual, const std::vector<Sum>& expected);
testing::AssertionResult same_bits(const std::vector<float>& a, const std::vector<float>& b);

/// Runs its tests once for each Highway target that was compiled and that this CPU has.
class KernelTest : public testing::TestWithParam<int64_t> {
 public:
  static std::vector<int64_t> targets();
  static std::string target_name(const testing::TestParamInfo<int64_t>& info);

 protected:
  void SetUp() override;
  void TearDown() override;

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool coin() { return between(0, 1) == 1; }
  /// Uniform in [-scale, scale].
  std::vector<float> random_floats(size_t count, float scale = 1);
  WindowAxis random_axis(int64_t max_dilation);

 private:
  std::mt19937 random_{1};
};

// NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot stand in parentheses.
#define HANSA_ON_EVERY_TARGET(Suite)                                          \
  using Suite = KernelTest;                                                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(KernelTest::targets()), \
                           KernelTest::target_name)
// NOLINTEND(bugprone-macro-parentheses)

/// The input pixel that tap (i, j) of an output pixel reads, or -1 for padding. Pixels are counted
/// through the whole batch.
int64_t tapped_pixel(const Window& window, int64_t output, int64_t i, int64_t j);
int64_t input_pixels(const Window& window);
int64_t output_pixels(const Window& window);
std::string describe(const Window& window);

}  // namespace hansa::kernels
