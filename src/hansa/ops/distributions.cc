#include "hansa/ops/distributions.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "hansa/backends/cpu/kernels/uniform.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::internal {
namespace {

constexpr TypeSet<int32_t, int64_t> kIndexTypes;

/// Random bits become the mantissa of a number in [1, 2), less one.
template <typename T>
T uniform(RandomWords& words) {
  const uint32_t bits = words.next();
  if constexpr (std::is_same_v<T, double>) {
    const uint64_t mantissa = uint64_t{bits & 0xfffff} << 32 | words.next();
    return std::bit_cast<double>(uint64_t{1023} << 52 | mantissa) - 1;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(127U << 23 | (bits & 0x7fffff)) - 1;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return T(std::bit_cast<T>(static_cast<uint16_t>(15U << 10 | (bits & 0x3ff))) - 1.0F);
  } else {
    return T(std::bit_cast<T>(static_cast<uint16_t>(127U << 7 | (bits & 0x7f))) - 1.0F);
  }
}

/// The Box-Muller transform.
template <typename T>
std::array<T, 2> normal_pair(RandomWords& words) {
  const T radius = std::sqrt(-2 * std::log(std::max(uniform<T>(words), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * uniform<T>(words));
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

/// Fills `values` with the normal numbers that are nearer to zero than `bound`.
template <typename T>
void fill_normal(Philox philox, float bound, std::span<T> values) {
  RandomWords words(philox);
  for (size_t index = 0; index < values.size();) {
    for (const auto value : normal_pair<Arithmetic<T>>(words)) {
      if (index < values.size() && std::abs(value) < bound) values[index++] = T(value);
    }
  }
}

template <typename T>
std::make_unsigned_t<T> integer(RandomWords& words) {
  std::make_unsigned_t<T> bits = words.next();
  if constexpr (sizeof(T) == 8) bits |= uint64_t{words.next()} << 32;
  return bits;
}

/// The running sums of a row's unnormalised probabilities. A logit that is not finite has none.
template <typename T>
void accumulate_odds(const T* logits, std::span<double> sums) {
  double most = std::numeric_limits<double>::lowest();
  for (size_t index = 0; index < sums.size(); ++index) {
    sums[index] = static_cast<Arithmetic<T>>(logits[index]);
    if (std::isfinite(sums[index])) most = std::max(most, sums[index]);
  }
  double total = 0;
  for (double& sum : sums) {
    if (std::isfinite(sum)) total += std::exp(sum - most);
    sum = total;
  }
}

}  // namespace

void draw_uniform(Philox philox, Tensor& out) {
  if (out.dtype() == DType::kFloat32)
    return kernels::draw_uniform_floats(philox, out.mutable_values<float>());
  RandomWords words(philox);
  dispatch(kFloatingTypes, out.dtype(), [&]<typename T>() {
    for (T& value : out.mutable_values<T>()) value = uniform<T>(words);
  });
}

void draw_normal(Philox philox, Tensor& out) {
  dispatch(kFloatingTypes, out.dtype(), [&]<typename T>() {
    fill_normal(philox, std::numeric_limits<float>::infinity(), out.mutable_values<T>());
  });
}

void draw_truncated_normal(Philox philox, Tensor& out) {
  dispatch(kFloatingTypes, out.dtype(), [&]<typename T>() {
    // Each group starts at a fixed place, however many numbers the others turned down.
    constexpr size_t kGroup = sizeof(T) == 8 ? 2 : 4;
    for (size_t first = 0; first < out.size(); first += kGroup) {
      fill_normal(philox, 2,
                  out.mutable_values<T>().subspan(first, std::min(kGroup, out.size() - first)));
      philox.skip(kGroup * kBlocksPerElement / 4);
    }
  });
}

void draw_bits(Philox philox, Tensor& out) {
  RandomWords words(philox);
  dispatch(kIndexTypes + TypeSet<uint32_t, uint64_t>(), out.dtype(), [&]<typename T>() {
    for (T& value : out.mutable_values<T>()) value = static_cast<T>(integer<T>(words));
  });
}

void draw_between(Philox philox, const Tensor& low, const Tensor& high, Tensor& out) {
  RandomWords words(philox);
  dispatch(kIndexTypes, out.dtype(), [&]<typename T>() {
    if (out.size() > 0 && low.item<T>() >= high.item<T>())
      throw ExecutionError("the minimum must be below the maximum, got {} and {}", low, high);
    const std::make_unsigned_t<T> first = low.item<T>();
    const std::make_unsigned_t<T> count = high.item<T>() - first;
    for (T& value : out.mutable_values<T>())
      value = static_cast<T>(first + integer<T>(words) % count);
  });
}

void draw_classes(Philox philox, const Tensor& logits, Tensor& out) {
  if (out.size() == 0) return;
  RandomWords words(philox);
  std::vector<double> sums(logits.shape()[1]);
  for (int64_t row = 0; row < out.shape()[0]; ++row) {
    dispatch(kFloatingTypes, logits.dtype(), [&]<typename T>() {
      accumulate_odds(logits.data<T>() + row * std::ssize(sums), sums);
    });
    dispatch(kIndexTypes, out.dtype(), [&]<typename T>() {
      for (T& value : out.mutable_values<T>().subspan(row * out.shape()[1], out.shape()[1])) {
        const double point = uniform<double>(words) * sums.back();
        value = static_cast<T>(std::ranges::upper_bound(sums, point) - sums.begin());
      }
    });
  }
}

void draw_shuffled(Philox philox, const Tensor& rows, Tensor& out) {
  if (rows.size() == 0) return;
  RandomWords words(philox);
  std::vector<size_t> order(rows.rank() == 0 ? 1 : rows.shape()[0]);
  std::iota(order.begin(), order.end(), size_t{0});
  const size_t width = rows.size() / order.size();
  for (size_t row = 0; row < order.size(); ++row) {
    std::swap(order[row], order[row + words.next() % (order.size() - row)]);
    copy_elements(rows, order[row] * width, out, row * width, width);
  }
}

}  // namespace hansa::internal
