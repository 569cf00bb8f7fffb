// Models of the instructions for bfloat16, which the tests' CPU may lack.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/backends/cpu/kernels/tile_kernel.h"

namespace hansa::kernels {

#undef HANSA_UNROLL
#define HANSA_UNROLL
#include "hansa/backends/cpu/kernels/tile_loops-inl.h"

using Line = std::array<float, 16>;

inline float add_pairs(float sum, float a, float b) {
  const auto low = [](float word) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(word) << 16);
  };
  const auto high = [](float word) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(word) & 0xffff'0000);
  };
  return sum + high(a) * high(b) + low(a) * low(b);
}

/// What Intel's manual says of VDPBF16PS.
struct PairModel {
  using Vector = Line;
  static constexpr size_t kRows = 12;
  static constexpr size_t kLanes = 16;

  static Line zero() { return {}; }
  static Line load(const float* from) {
    Line line{};
    std::memcpy(line.data(), from, sizeof line);
    return line;
  }
  static Line splat(const float* from) {
    Line line{};
    line.fill(*from);
    return line;
  }
  static Line add_product(Line sum, const Line& a, const Line& b) {
    for (size_t lane = 0; lane < kLanes; ++lane) sum[lane] = add_pairs(sum[lane], a[lane], b[lane]);
    return sum;
  }
  static void store(const Line& sum, float* to) { std::memcpy(to, sum.data(), sizeof sum); }
};

/// And of TDPBF16PS, with registers that exist only between `enter` and `leave`.
struct MatrixModel {
  using Registers = std::array<std::array<Line, 16>, 8>;
  static inline thread_local std::optional<Registers> registers;

  static void enter() { registers.emplace(); }
  static void leave() { registers.reset(); }
  template <int kTo>
  static void zero() {
    registers.value()[kTo] = {};
  }
  template <int kTo>
  static void load(const float* from, size_t stride) {
    for (size_t row = 0; row < 16; ++row)
      registers.value()[kTo][row] = PairModel::load(from + row * stride / sizeof(float));
  }
  template <int kSum, int kA, int kB>
  static void add_product() {
    Registers& all = registers.value();
    for (size_t row = 0; row < 16; ++row) {
      for (size_t word = 0; word < 16; ++word) {
        all[kSum][row] = PairModel::add_product(
            all[kSum][row], PairModel::splat(&all[kA][row][word]), all[kB][word]);
      }
    }
  }
  template <int kFrom>
  static void store(float* to, size_t stride) {
    for (size_t row = 0; row < 16; ++row)
      PairModel::store(registers.value()[kFrom][row], to + row * stride / sizeof(float));
  }
};

}  // namespace hansa::kernels
