#include "hansa/backends/cpu/kernels/elementwise.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(ElementwiseTest);

std::vector<float> special_values() {
  std::vector<float> values;
  for (const float x : {0.0f, 1e-45f, 1e-40f, 1.17549435e-38f, 1e-20f, 0.3f, 1.0f, 9.0f, 87.5f,
                        88.72f, 88.73f, 103.0f, 104.5f, 1e10f, 3.4028235e38f, kInf, kNan}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

bool within_ulps(float actual, double exact, double ulps) {
  const float rounded = static_cast<float>(exact);
  if (std::isnan(rounded)) return std::isnan(actual);
  if (std::signbit(actual) != std::signbit(rounded)) return false;
  if (std::isinf(rounded) || exact == 0) return actual == rounded;
  return std::abs(actual - exact) <= ulps * std::ldexp(1.0, std::max(std::ilogb(exact) - 23, -149));
}

struct UnaryCase {
  UnaryOp op;
  double (*exact)(double);
  double ulps;
};

const UnaryCase kUnaryCases[] = {
    {UnaryOp::kNeg, [](double x) { return -x; }, 0},
    {UnaryOp::kAbs, [](double x) { return std::abs(x); }, 0},
    {UnaryOp::kSquare, [](double x) { return x * x; }, 0.5},
    {UnaryOp::kSqrt, [](double x) { return std::sqrt(x); }, 0.5},
    {UnaryOp::kRsqrt, [](double x) { return 1 / std::sqrt(x); }, 1.5},
    {UnaryOp::kReciprocal, [](double x) { return 1 / x; }, 0.5},
    {UnaryOp::kExp, [](double x) { return std::exp(x); }, 2},
    {UnaryOp::kLog, [](double x) { return std::log(x); }, 2},
    {UnaryOp::kTanh, [](double x) { return std::tanh(x); }, 3},
    {UnaryOp::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {UnaryOp::kRelu, [](double x) { return x <= 0 ? 0 : x; }, 0},
    {UnaryOp::kRelu6, [](double x) { return x <= 0 ? 0 : std::min(x, 6.0); }, 0},
};

TEST_P(ElementwiseTest, UnaryOpsAreAccurateOverAllFloats) {
  std::vector<float> x = special_values();
  for (uint64_t bits = 0; bits >> 32 == 0; bits += 200'003) {
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (const float scale : {2, 110}) {
    for (const float value : random_floats(5000, scale)) x.push_back(value);
  }
  for (const auto& [op, exact, ulps] : kUnaryCases) {
    const Array out(x.size());
    unary_loop(op)(x.data(), out, x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(within_ulps(out[i], exact(x[i]), ulps))
          << "op " << static_cast<int>(op) << " of " << x[i] << " gave " << out[i];
    }
  }
}

TEST_P(ElementwiseTest, AUnaryResultDoesNotDependOnItsPosition) {
  const auto x = random_floats(40, 5);
  for (const UnaryCase& unary : kUnaryCases) {
    std::vector<float> all(x.size());
    unary_loop(unary.op)(x.data(), all.data(), x.size());
    for (size_t skip = 0; skip <= x.size(); ++skip) {
      const Array rest(std::vector(x.begin() + skip, x.end()));
      unary_loop(unary.op)(rest, rest, x.size() - skip);
      ASSERT_TRUE(same_bits(rest.values(), {all.begin() + skip, all.end()}));
    }
  }
}

struct BinaryCase {
  BinaryOp op;
  float (*exact)(float, float);
};

const BinaryCase kBinaryCases[] = {
    {BinaryOp::kAdd, [](float a, float b) { return a + b; }},
    {BinaryOp::kSub, [](float a, float b) { return a - b; }},
    {BinaryOp::kMul, [](float a, float b) { return a * b; }},
    {BinaryOp::kDiv, [](float a, float b) { return a / b; }},
    {BinaryOp::kDivNoNan, [](float a, float b) { return b == 0 ? 0 : a / b; }},
    {BinaryOp::kMaximum,
     [](float a, float b) { return std::isunordered(a, b) ? kNan : std::max(b, a); }},
    {BinaryOp::kMinimum,
     [](float a, float b) { return std::isunordered(a, b) ? kNan : std::min(b, a); }},
    {BinaryOp::kSquaredDifference, [](float a, float b) { return (a - b) * (a - b); }},
    {BinaryOp::kReluGrad, [](float a, float b) { return b > 0 ? a : 0; }},
    {BinaryOp::kTanhGrad, [](float a, float b) { return b * (1 - a * a); }},
    {BinaryOp::kSigmoidGrad, [](float a, float b) { return b * a * (1 - a); }},
    {BinaryOp::kRelu6Grad, [](float a, float b) { return b > 0 && b < 6 ? a : 0; }},
};

TEST_P(ElementwiseTest, BinaryOpsMatchScalarArithmetic) {
  const std::vector<float> x = special_values();
  const size_t count = x.size();
  for (const auto& [op, exact] : kBinaryCases) {
    SCOPED_TRACE(static_cast<int>(op));
    for (size_t s = 0; s < count; ++s) {
      std::vector<float> rotated, arrays, scalar_first, scalar_second;
      for (size_t i = 0; i < count; ++i) {
        rotated.push_back(x[(i + s) % count]);
        arrays.push_back(exact(x[i], rotated[i]));
        scalar_first.push_back(exact(x[s], x[i]));
        scalar_second.push_back(exact(x[i], x[s]));
      }
      const Array values(x), scalar(std::vector{x[s]}), out(rotated);
      binary_loop(op, Operands::kArrays)(values, out, out, count);
      ASSERT_TRUE(same_bits(out.values(), arrays));
      binary_loop(op, Operands::kScalarFirst)(scalar, values, out, count);
      ASSERT_TRUE(same_bits(out.values(), scalar_first));
      binary_loop(op, Operands::kScalarSecond)(values, scalar, values, count);
      ASSERT_TRUE(same_bits(values.values(), scalar_second));
    }
  }
}

TEST_P(ElementwiseTest, ScaledAddRoundsEachProduct) {
  for (size_t count = 0; count < 40; ++count) {
    const Array a(random_floats(count)), b(random_floats(count));
    std::vector<float> expected;
    for (size_t i = 0; i < count; ++i) expected.push_back(a[i] * 0.3f + b[i] * -0.7f);
    scaled_add(a, 0.3f, b, -0.7f, a, count);
    EXPECT_TRUE(same_bits(a.values(), expected));
  }
}

TEST_P(ElementwiseTest, BytesAreDividedExactly) {
  for (const size_t count : {0, 1, 15, 256, 277}) {
    std::vector<uint8_t> bytes(count);
    std::iota(bytes.begin(), bytes.end(), 0);
    const Array out(count);
    bytes_to_floats(bytes.data(), 255, out, count);
    for (size_t i = 0; i < count; ++i) ASSERT_EQ(out[i], bytes[i] / 255.0f);
  }
}

TEST_P(ElementwiseTest, BytesAreDividedExactlyByAnything) {
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  std::vector<float> divisors = random_floats(2000, 1000);
  divisors.insert(divisors.end(), {1, 127.5f, 256, std::nextafter(2.0f, 0.0f), 1e-38f, 3e38f});
  const Array out(bytes.size());
  for (const float divisor : divisors) {
    bytes_to_floats(bytes.data(), divisor, out, bytes.size());
    for (const uint8_t byte : bytes) ASSERT_EQ(out[byte], byte / divisor) << divisor;
  }
}

}  // namespace
}  // namespace hansa::kernels
