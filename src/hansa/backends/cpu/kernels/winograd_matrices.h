// The matrices of Winograd's minimal filtering along one axis (Lavin and Gray 2016). A tile's
// inputs, the filter's taps and the tile's outputs each have one, whose rows are the points.
#pragma once

#include <array>
#include <cstddef>

namespace hansa::kernels::winograd {

inline constexpr size_t kMostSide = 9;

/// Rows 1 and 2, and so on for `pairs` pairs, hold the even and the odd part of a polynomial. Its
/// values at a point and at that point's negative are their sum and their difference.
struct AxisMatrix {
  size_t rows = 0;
  size_t columns = 0;
  size_t pairs = 0;
  std::array<std::array<double, kMostSide>, kMostSide> at{};
  /// What a row may be divided by, for one of its terms to need no multiplication.
  std::array<double, kMostSide> scales{1, 1, 1, 1, 1, 1, 1, 1, 1};
};

struct AxisMatrices {
  AxisMatrix input;
  AxisMatrix filter;
  AxisMatrix output;
  size_t stride = 1;
};

/// Polynomials are taken at `points` and at infinity. Zero comes first, and then the pairs.
template <size_t kCount>
constexpr AxisMatrices matrices_at(const std::array<double, kCount>& points, size_t taps) {
  const size_t side = kCount + 1, outputs = side + 1 - taps, pairs = (kCount - 1) / 2;
  AxisMatrices m{{side, side, pairs}, {side, taps, pairs}, {side, outputs, pairs}};
  for (size_t p = 0; p < side; ++p) {
    // The polynomial that vanishes at all the other finite points.
    auto& vanishing = m.input.at[p];
    vanishing[0] = 1;
    double weight = 1;
    for (size_t other = 0; other < kCount; ++other) {
      if (other == p) continue;
      for (size_t k = side; k-- > 0;)
        vanishing[k] = (k > 0 ? vanishing[k - 1] : 0) - points[other] * vanishing[k];
      if (p < kCount) weight /= points[p] - points[other];
    }
    double power = 1;
    for (size_t k = 0; p < kCount && k < side; power *= points[p], ++k) {
      if (k < taps) m.filter.at[p][k] = weight * power;
      if (k < outputs) m.output.at[p][k] = power;
    }
  }
  m.filter.at[kCount][taps - 1] = m.output.at[kCount][outputs - 1] = 1;
  for (AxisMatrix* matrix : {&m.input, &m.filter, &m.output}) {
    for (size_t row = 1; row < 2 * pairs; row += 2) {
      if (matrix != &m.filter) matrix->scales[row + 1] = points[row];
      for (size_t k = 0; k < side; ++k) {
        const double plus = matrix->at[row][k], minus = matrix->at[row + 1][k];
        matrix->at[row][k] = (plus + minus) / 2;
        matrix->at[row + 1][k] = (plus - minus) / 2;
      }
    }
  }
  return m;
}

/// Three taps at a stride of 2. The outer two meet the even inputs, as a filter of two taps would.
/// The middle one meets the odd inputs: each is a point, and all share the filter's last point.
constexpr AxisMatrices strided(const AxisMatrices& two_taps) {
  const size_t side = two_taps.input.rows, outputs = side - 1, pairs = two_taps.input.pairs;
  AxisMatrices m{{side + outputs, side + outputs, pairs}, {side + 1, 3, pairs}, two_taps.output, 2};
  m.input.scales = two_taps.input.scales;
  m.output.rows += outputs;
  for (size_t p = 0; p < side; ++p) {
    for (size_t k = 0; k < side; ++k) m.input.at[p][2 * k] = two_taps.input.at[p][k];
    for (size_t k = 0; k < 2; ++k) m.filter.at[p][2 * k] = two_taps.filter.at[p][k];
  }
  m.filter.at[side][1] = 1;
  for (size_t k = 0; k < outputs; ++k)
    m.input.at[side + k][2 * k + 1] = m.output.at[side + k][k] = 1;
  return m;
}

/// Named by the outputs that a tile has along the axis, and the filter's taps.
enum class Rule { kFourOfThree, kTwoOfFive, kFourOfFive, kFourOfThreeStrided };

/// The rule along a tile's height. The width has the same, but for one: on both axes, its eight
/// points would be five times less precise than six.
using Form = Rule;
constexpr Rule width_rule(Form form) { return form == Rule::kFourOfFive ? Rule::kTwoOfFive : form; }

constexpr AxisMatrices matrices_of(Rule rule) {
  // Near 1 and exact in few bits, these points lose much less precision than the usual 1 and 2.
  constexpr std::array kFive = {0.0, 0.625, -0.625, 1.5, -1.5};
  switch (rule) {
    case Rule::kFourOfThree:
      return matrices_at(kFive, 3);
    case Rule::kTwoOfFive:
      return matrices_at(kFive, 5);
    case Rule::kFourOfFive:
      return matrices_at(std::array{0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0}, 5);
    case Rule::kFourOfThreeStrided:
      break;
  }
  return strided(matrices_at(std::array{0.0, 0.75, -0.75, 1.625}, 2));
}

template <Rule kRule>
inline constexpr AxisMatrices kMatrices = matrices_of(kRule);

}  // namespace hansa::kernels::winograd
