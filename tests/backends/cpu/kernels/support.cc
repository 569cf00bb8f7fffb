#include "tests/backends/cpu/kernels/support.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "hansa/backends/cpu/kernels/targets.h"

// This comes after targets.h, which configures it.
#include <hwy/targets.h>

namespace hansa::kernels {

Array::Array(size_t size, size_t slack) : size_(size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = ((size + slack) * sizeof(float) + page - 1) / page * page;
  mapped_bytes_ = usable + page;
  mapping_ = static_cast<char*>(
      mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping_ == MAP_FAILED || mprotect(mapping_ + usable, page, PROT_NONE) != 0) {
    throw std::bad_alloc();
  }
  std::fill_n(mapping_, usable, '\xff');
  data_ = reinterpret_cast<float*>(mapping_ + usable) - slack - size;
}

Array::Array(const std::vector<float>& values, size_t slack) : Array(values.size(), slack) {
  std::copy(values.begin(), values.end(), data_);
}

Array::~Array() { munmap(mapping_, mapped_bytes_); }

testing::AssertionResult matches(const float* actual, const std::vector<Sum>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i].value) <= 1e-6 * expected[i].scale)) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << expected[i].value;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.size() != b.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < a.size(); ++i) {
    const bool both_nan = std::isnan(a[i]) && std::isnan(b[i]);
    if (!both_nan && std::bit_cast<uint32_t>(a[i]) != std::bit_cast<uint32_t>(b[i])) {
      return testing::AssertionFailure() << "element " << i << ": " << a[i] << " and " << b[i];
    }
  }
  return testing::AssertionSuccess();
}

std::vector<int64_t> KernelTest::targets() { return hwy::SupportedAndGeneratedTargets(); }

std::string KernelTest::target_name(const testing::TestParamInfo<int64_t>& info) {
  return hwy::TargetName(info.param);
}

void KernelTest::SetUp() { hwy::SetSupportedTargetsForTest(GetParam()); }

void KernelTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

std::vector<float> KernelTest::random_floats(size_t count, float scale) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<int32_t>(random_()) * 0x1p-31f * scale;
  return values;
}

WindowAxis KernelTest::random_axis(int64_t max_dilation) {
  WindowAxis axis{.input = between(1, 9),
                  .size = between(1, 4),
                  .stride = between(1, 3),
                  .dilation = between(1, max_dilation)};
  const int64_t extent = (axis.size - 1) * axis.dilation + 1;
  // Now and then a whole window lies in the padding.
  const int64_t most_padding = between(0, 7) == 0 ? extent + 1 : extent - 1;
  axis.pad_before = between(0, most_padding);
  const int64_t padded = axis.pad_before + axis.input + between(0, most_padding);
  axis.output = padded < extent ? 0 : (padded - extent) / axis.stride + 1;
  return axis;
}

int64_t tapped_pixel(const Window& window, int64_t output, int64_t i, int64_t j) {
  const WindowAxis &h = window.height, &w = window.width;
  const int64_t y = output / w.output % h.output * h.stride - h.pad_before + i * h.dilation;
  const int64_t x = output % w.output * w.stride - w.pad_before + j * w.dilation;
  if (y < 0 || y >= h.input || x < 0 || x >= w.input) return -1;
  return (output / w.output / h.output * h.input + y) * w.input + x;
}

int64_t input_pixels(const Window& w) { return w.batch * w.height.input * w.width.input; }

int64_t output_pixels(const Window& w) { return w.batch * w.height.output * w.width.output; }

std::string describe(const Window& window) {
  const auto axis = [](const WindowAxis& a) {
    return fmt::format("{{{}, {}, {}, {}, {}, {}}}", a.input, a.output, a.size, a.stride,
                       a.dilation, a.pad_before);
  };
  return fmt::format("{{{}, {}, {}, {}}}", window.batch, axis(window.height), axis(window.width),
                     window.channels);
}

}  // namespace hansa::kernels
