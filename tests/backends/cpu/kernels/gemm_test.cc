#include "hansa/backends/cpu/kernels/gemm.h"

#include <algorithm>
#include <cmath>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

std::vector<Sum> reference(const GemmShape& shape, const GemmArgs& args) {
  const int64_t m = shape.m, n = shape.n, k = shape.k;
  const bool transpose_a = shape.transpose_a, transpose_b = shape.transpose_b;
  std::vector<Sum> out(m * n);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      Sum& sum = out[i * n + j];
      for (int64_t p = 0; p < k; ++p) {
        sum.add(double{args.alpha} * args.a[transpose_a ? p * m + i : i * k + p] *
                args.b[transpose_b ? j * k + p : p * n + j]);
      }
      if (args.addend) sum.add(args.addend[i * n + j]);
      if (args.bias) sum.add(args.bias[j]);
      if (args.activation == Activation::kRelu) sum.value = std::max(sum.value, 0.0);
    }
  }
  return out;
}

// A weight update has no bias or activation, and usually an addend.
enum class Epilogue { kAny, kUpdate };

class GemmTest : public KernelTest {
 protected:
  // Checks the values, and that the bits are the same at another alignment.
  void check(int64_t m, int64_t n, int64_t k, int transposes, Epilogue epilogue = Epilogue::kAny) {
    const GemmShape shape{m, n, k, (transposes & 1) != 0, (transposes & 2) != 0};
    SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", " << transposes);
    auto a_values = random_floats(m * k);
    for (int64_t first = 0; zero_columns_ && first < m; first += between(1, 60)) {
      for (const int64_t end = std::min(m, first + between(1, 40)); first < end; ++first) {
        for (int64_t p = 0; p < k; ++p) a_values[p * m + first] = 0;
      }
    }
    const auto b_values = random_floats(k * n);
    const auto addend_values = random_floats(m * n), bias_values = random_floats(n);
    const bool any = epilogue == Epilogue::kAny;
    const bool has_addend = between(0, any ? 1 : 5) != 0, in_place = coin(),
               has_bias = any && coin();
    GemmArgs args{.alpha = coin() ? 1 : -0.3f,
                  .activation = any && coin() ? Activation::kRelu : Activation::kNone};
    const Gemm gemm(shape);
    std::vector<float> first;
    for (const size_t slack : {0, 3}) {
      const Array a(a_values, slack), b(b_values, 2 * slack), bias(bias_values, slack);
      const Array addend(addend_values, slack), out(m * n, 3 * slack);
      const Array& result = has_addend && in_place ? addend : out;
      args.a = a;
      args.b = b;
      args.out = result;
      if (has_addend) args.addend = addend;
      if (has_bias) args.bias = bias;
      const auto expected = slack == 0 ? reference(shape, args) : std::vector<Sum>();
      gemm.run(args, Array::scratch(gemm.scratch_bytes()));
      if (slack == 0) first = result.values();
      ASSERT_TRUE(slack == 0 ? matches(result, expected) : same_bits(result.values(), first));
    }
  }

  /// Whether runs of columns of a transposed `a` are zero.
  bool zero_columns_ = false;
};

INSTANTIATE_TEST_SUITE_P(, GemmTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(GemmTest, EveryTileShape) {
  for (int64_t m = 1; m <= 12; ++m) {
    for (const int64_t n : {1, 2, 7, 8, 13, 16, 27, 32, 41, 48, 59, 64}) check(m, n, 5, coin());
  }
}

TEST_P(GemmTest, RandomShapes) {
  for (int i = 0; i < 120; ++i) check(between(1, 20), between(1, 90), between(1, 70), i);
}

TEST_P(GemmTest, OneLongSide) {
  for (int i = 0; i < 12; ++i) {
    check(between(100, 500), between(1, 18), between(1, 12), i);
    check(between(1, 12), between(100, 500), between(1, 12), i);
    check(between(1, 12), between(1, 18), between(300, 1000), i);
  }
}

TEST_P(GemmTest, NarrowUpdates) {
  for (int64_t n = 1; n <= 17; ++n) {
    for (const int64_t m : {int64_t{128}, between(130, 300)})
      check(m, n, between(1, 10), 1, Epilogue::kUpdate);
  }
}

TEST_P(GemmTest, WideUpdates) {
  for (int64_t k = 1; k <= 15; ++k) {
    for (const int64_t n : {between(64, 100), between(500, 600), between(64, 100)}) {
      check(between(2, 7), n, k, 1, Epilogue::kUpdate);
    }
  }
}

TEST_P(GemmTest, DeepUpdates) {
  for (int64_t k = 16; k <= 42; ++k)
    check(between(2, 9), between(32, 200), k, 1, Epilogue::kUpdate);
}

TEST_P(GemmTest, UpdatesFromInputsThatAreZeroInTheWholeBatch) {
  zero_columns_ = true;
  for (int i = 0; i < 60; ++i) {
    check(between(128, 600), between(1, 17), between(1, 10), 1, Epilogue::kUpdate);
    check(between(1, 300), between(32, 70), between(1, 20), 1, Epilogue::kUpdate);
  }
}

TEST_P(GemmTest, ZeroTimesInfinityIsNanInAnUpdate) {
  constexpr int64_t kRows = 200;
  for (const int64_t n : {10, 50}) {
    for (const int64_t k : {4, 20}) {
      for (const float bad : {kInf, kNan}) {
        const Array a(std::vector<float>(k * kRows)), b(random_floats(k * n));
        const Array weights(random_floats(kRows * n));
        b[2 * n - 1] = bad;
        Gemm({kRows, n, k, true, false})
            .run({.a = a, .b = b, .out = weights, .addend = weights}, nullptr);
        for (int64_t i = 0; i < kRows * n; ++i) ASSERT_EQ(std::isnan(weights[i]), i % n == n - 1);
      }
    }
  }
}

TEST_P(GemmTest, LargeShapes) {
  for (int i = 0; i < 4; ++i) check(between(70, 80), between(130, 140), between(130, 140), i);
  for (int i = 0; i < 4; ++i) check(between(1, 10), between(500, 530), between(130, 300), i);
  for (int i = 0; i < 4; ++i) check(between(65, 80), between(1, 20), between(32, 70), i);
}

TEST_P(GemmTest, EmptySizes) {
  for (int i = 0; i < 16; ++i) {
    check(0, 3, 4, i);
    check(3, 0, 4, i);
    check(3, 21, 0, i);
  }
}

TEST_P(GemmTest, NanReachesOnlyItsRowAndSurvivesRelu) {
  for (const int64_t size : {3, 40, 150}) {
    for (int transposes = 0; transposes < 4; ++transposes) {
      const GemmShape shape{size, size, size, (transposes & 1) != 0, (transposes & 2) != 0};
      const Array a(random_floats(size * size)), b(random_floats(size * size)), out(size * size);
      a[size + 1] = kNan;
      const Gemm gemm(shape);
      gemm.run({.a = a, .b = b, .out = out, .activation = Activation::kRelu},
               Array::scratch(gemm.scratch_bytes()));
      for (int64_t i = 0; i < size * size; ++i) ASSERT_EQ(std::isnan(out[i]), i / size == 1) << i;
    }
  }
}

}  // namespace
}  // namespace hansa::kernels
