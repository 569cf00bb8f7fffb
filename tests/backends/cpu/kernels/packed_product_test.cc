#include "hansa/backends/cpu/kernels/packed_product.h"

#include <cstring>
#include <memory>

#include "hansa/base/threads.h"
#include "hansa/tensor/half.h"
#include "tests/backends/cpu/kernels/support.h"
#include "tests/backends/cpu/kernels/tile_models.h"

namespace hansa::kernels {
namespace {

/// A matrix with gaps between its lines, which ends where memory does.
class Operand {
 public:
  Operand(std::vector<float> values, size_t length, size_t gap, bool transposed, bool is_narrow)
      : values_(std::move(values)), length_(length), transposed_(transposed) {
    const size_t stride = length + gap, width = is_narrow ? 2 : 4;
    const size_t bytes = values_.empty() ? 0 : (values_.size() / length * stride - gap) * width;
    memory_ = std::make_unique<Array>((bytes + 3) / 4);
    char* const start = reinterpret_cast<char*>(static_cast<float*>(*memory_)) + bytes % 4;
    for (size_t index = 0; index < values_.size(); ++index) {
      const BFloat16 narrow(values_[index]);
      if (is_narrow) values_[index] = narrow;
      std::memcpy(start + (index / length * stride + index % length) * width,
                  is_narrow ? static_cast<const void*>(&narrow) : &values_[index], width);
    }
    matrix = {start, stride, transposed, is_narrow};
  }

  double at(size_t row, size_t column, bool rounds) const {
    const float value = values_[transposed_ ? column * length_ + row : row * length_ + column];
    return rounds ? static_cast<float>(BFloat16(value)) : value;
  }

  Matrix matrix;

 private:
  std::vector<float> values_;
  size_t length_;
  bool transposed_;
  std::unique_ptr<Array> memory_;
};

class PackedProductTest : public KernelTest {
 protected:
  void check(size_t m, size_t n, size_t k, bool rounds, const TileKernel* tile) {
    const bool turn_a = coin(), turn_b = coin(), has_live = coin() && !(turn_a && turn_b);
    SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", " << turn_a << turn_b);
    const Operand a(random_floats(m * k), turn_a ? m : k, between(0, 3), turn_a, false);
    const Operand b(random_floats(k * n), turn_b ? k : n, between(0, 3), turn_b, coin());
    const auto live = std::make_unique<bool[]>(std::max(m, k));
    for (size_t line = 0; line < std::max(m, k); ++line) live[line] = between(0, 3) > 0;
    const std::vector<float> start = random_floats(m * n);
    const Array bias(random_floats(n));
    GemmArgs args{.alpha = coin() ? 1 : -0.3F,
                  .bias = coin() ? static_cast<float*>(bias) : nullptr,
                  .activation = coin() ? Activation::kRelu : Activation::kNone,
                  .live = has_live ? live.get() : nullptr};
    const bool adds = coin();
    std::vector<Sum> expected(m * n);
    for (size_t at = 0; at < m * n; ++at) {
      for (size_t term = 0; term < k; ++term) {
        if (has_live && !live[turn_a ? term : at / n]) continue;
        expected[at].add(args.alpha * a.at(at / n, term, rounds) * b.at(term, at % n, rounds));
      }
      if (adds) expected[at].add(start[at]);
      if (args.bias != nullptr) expected[at].add(bias[at % n]);
      if (args.activation == Activation::kRelu)
        expected[at].value = std::max(expected[at].value, 0.0);
    }
    const Array out(start), shared(start);
    const auto run = [&](float* to) {
      args.out = to;
      args.addend = adds ? to : nullptr;
      multiply_packed({m, n, k, a.matrix, b.matrix, args, n, rounds}, tile);
    };
    run(out);
    ASSERT_TRUE(matches(out, expected));
    pool_.run(1, [&] { run(shared); });
    ASSERT_TRUE(same_bits(shared.values(), out.values()));
  }

  void check_sizes(bool rounds, const TileKernel* tile = nullptr) {
    for (int trial = 0; trial < 40; ++trial)
      check(between(0, 50), between(0, 70), between(0, 70), rounds, tile);
    // Each passes the end of a block.
    for (int trial = 0; trial < 3; ++trial) {
      check(between(1030, 1100), between(1, 20), between(1, 20), rounds, tile);
      check(between(1, 40), between(260, 400), between(60, 90), rounds, tile);
      check(between(1, 14), between(1, 70), between(2100, 2200), rounds, tile);
    }
  }

 private:
  ThreadPool pool_{3};
};

INSTANTIATE_TEST_SUITE_P(, PackedProductTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(PackedProductTest, InFloat32) { check_sizes(false); }

TEST_P(PackedProductTest, InBfloat16OnThisCpusBestInstructions) { check_sizes(true); }

TEST_P(PackedProductTest, InBfloat16WithoutItsInstructions) {
  const TileKernel tile = float_tile();
  check_sizes(true, &tile);
}

TEST_P(PackedProductTest, OnAModelOfAvx512Bf16) {
  const TileKernel tile = vector_kernel<PairModel>(2);
  check_sizes(true, &tile);
}

TEST_P(PackedProductTest, OnAModelOfAmx) {
  const TileKernel tile = matrix_kernel<MatrixModel>();
  check_sizes(true, &tile);
}

TEST_P(PackedProductTest, RoundsTiesToEvenAndKeepsWhatIsNotFinite) {
  const std::vector<float> values = {1 + 0x1p-8F, 1 + 0x3p-8F, -kInf,
                                     std::numeric_limits<float>::max(),
                                     std::bit_cast<float>(0x7fff'ffffU)};
  const Array a(values), out(values.size());
  const float one = 1;
  multiply_packed({values.size(), 1, 1, {a, 1}, {&one, 1}, {.out = out}, 1, true});
  EXPECT_TRUE(same_bits({&out[0], &out[4]}, {1, 1 + 0x1p-6F, -kInf, kInf}));
  EXPECT_TRUE(std::isnan(out[4]));
}

}  // namespace
}  // namespace hansa::kernels
