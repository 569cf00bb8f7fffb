#include "hansa/backends/cpu/kernels/gemm_sparse.h"

#include <algorithm>
#include <cmath>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

class SparseGemmTest : public KernelTest {
 protected:
  /// A batch with so many percent that are not zero, and a third of its inputs zero throughout.
  std::vector<float> random_batch(int64_t batch, int64_t inputs, int64_t percent) {
    std::vector<float> x = random_floats(batch * inputs);
    for (int64_t input = 0; input < inputs; ++input) {
      const bool is_dead = between(0, 2) == 0;
      for (int64_t example = 0; example < batch; ++example) {
        if (is_dead || between(0, 99) >= percent) x[example * inputs + input] = 0;
      }
    }
    return x;
  }

  static std::vector<Sum> product(const GemmShape& shape, const GemmArgs& args) {
    const int64_t m = shape.m, n = shape.n, k = shape.k;
    std::vector<Sum> out(m * n);
    for (int64_t at = 0; at < m * n; ++at) {
      const int64_t i = at / n, j = at % n;
      for (int64_t p = 0; p < k; ++p) {
        out[at].add(double{args.alpha} * args.a[shape.transpose_a ? p * m + i : i * k + p] *
                    args.b[shape.transpose_b ? j * k + p : p * n + j]);
      }
      if (args.addend != nullptr) out[at].add(args.addend[at]);
      if (args.bias != nullptr) out[at].add(args.bias[j]);
    }
    return out;
  }

  void check(const GemmShape& shape) {
    const int64_t m = shape.m, n = shape.n, k = shape.k;
    SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k);
    const int64_t percent = between(5, 70);
    const Array a(shape.transpose_a ? random_batch(k, m, percent) : random_batch(m, k, percent));
    const Array b(random_floats(k * n)), addend(random_floats(m * n)), bias(random_floats(n));
    const Array out(m * n);
    GemmArgs args{a, b, out, coin() ? 1 : -0.3F};
    if (coin()) args.addend = addend;
    if (coin()) args.out = addend;
    if (!shape.transpose_a && coin()) args.bias = bias;
    const std::vector<Sum> expected = product(shape, args);
    const Gemm gemm(shape);
    gemm.run(args, Array::scratch(gemm.scratch_bytes()));
    ASSERT_TRUE(matches(args.out, expected));
  }
};

INSTANTIATE_TEST_SUITE_P(, SparseGemmTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(SparseGemmTest, Forward) {
  for (int64_t n = 1; n <= 230; n += between(1, 7)) check({between(1, 14), n, between(64, 200)});
  for (const int64_t m : {13, 24, 40, 135}) check({m, 128, 97});
  for (const int64_t n : {10, 90}) check({5, n, 2100});
}

TEST_P(SparseGemmTest, Updates) {
  for (int64_t n = 1; n <= 230; n += between(1, 7))
    check({between(1, 150), n, between(1, 30), true});
  for (const int64_t k : {1, 32, 33, 64}) check({70, between(400, 600), k, true});
  check({2100, 10, 4, true});
  check({3, 2300, 2, true});
}

TEST_P(SparseGemmTest, ZeroTimesInfinityIsNan) {
  constexpr int64_t kBatch = 6, kInputs = 150;
  for (const int64_t n : {10, 100, 128}) {
    for (const bool is_update : {false, true}) {
      for (const float bad : {kInf, kNan}) {
        const GemmShape shape{is_update ? kInputs : kBatch, n, is_update ? kBatch : kInputs,
                              is_update};
        const Array a(random_batch(kBatch, kInputs, 20)), b(random_floats(shape.k * n));
        const Array out(shape.m * n);
        const int64_t term = between(0, shape.k - 1), column = between(0, n - 1);
        b[term * n + column] = bad;
        Gemm(shape).run({a, b, out}, nullptr);
        for (int64_t i = 0; i < shape.m * n; ++i) ASSERT_EQ(std::isfinite(out[i]), i % n != column);
      }
    }
  }
}

TEST_P(SparseGemmTest, OnePassTakesTheInputsGradientBeforeItChangesTheWeights) {
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t batch = between(1, trial % 2 == 0 ? 12 : 64), inputs = between(1, 90);
    const int64_t n = between(81, trial % 3 == 0 ? 700 : 130);
    const GemmShape shape{inputs, n, batch, true};
    const Array x(random_batch(batch, inputs, between(20, 100))), g(random_floats(batch * n));
    const Array weights(random_floats(inputs * n)), dots(batch * inputs);
    GemmArgs args{x, g, weights, -0.5F, weights};
    const std::vector<Sum> updated = product(shape, args);
    std::vector<Sum> wanted = product({batch, inputs, n, false, true}, {g, weights});
    WeightPass pass{weights, dots};
    if (coin()) {
      args = {x, g};
      pass.take = [&](size_t first, size_t count, const float* values) {
        for (size_t i = 0; i < count; ++i) weights[first + i] -= 0.5F * values[i];
      };
    }
    update_by_nonzeros(shape, args, Nonzeros(shape, x), pass);
    for (int64_t i = 0; i < batch * inputs; ++i) {
      if (x[i] != 0) continue;
      dots[i] = 0;
      wanted[i] = {};
    }
    ASSERT_TRUE(matches(weights, updated)) << trial;
    ASSERT_TRUE(matches(dots, wanted)) << trial;
  }
}

TEST_P(SparseGemmTest, ALineLooksDenseWithUnderATenthOfZeros) {
  for (const int64_t k : {7, 40, 103}) {
    for (const bool at_end : {false, true}) {
      const Array x(std::vector<float>(k, 1));
      for (int64_t zeros = 0; zeros < k; ++zeros) {
        ASSERT_EQ(looks_dense({.m = 1, .k = k}, x), 10 * zeros < k) << zeros << " of " << k;
        x[at_end ? k - 1 - zeros : zeros] = 0;
      }
    }
  }
}

}  // namespace
}  // namespace hansa::kernels
