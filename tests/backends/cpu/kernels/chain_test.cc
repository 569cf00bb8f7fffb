#include "hansa/backends/cpu/kernels/chain.h"

#include <cmath>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(ChainTest);

using Kind = ChainOperand;

TEST_P(ChainTest, HasTheBitsOfSeparateLoops) {
  enum : int16_t { kX, kY, kScalar, kTemporary, kOut };
  for (int trial = 0; trial < 200; ++trial) {
    const size_t count = between(1, 300);
    const auto unary = static_cast<UnaryOp>(trial % (static_cast<int>(UnaryOp::kSilu) + 1));
    const auto binary = static_cast<BinaryOp>(between(0, static_cast<int>(BinaryOp::kSiluGrad)));
    const bool is_swapped = coin();
    const Array x(random_floats(count)), y(random_floats(count)), scalar(random_floats(1));

    const Array kept(count), expected(count);
    unary_loop(UnaryOp::kAbs)(x, kept, count);
    unary_loop(unary)(kept, kept, count);
    binary_loop(BinaryOp::kMul, Operands::kScalarSecond)(y, scalar, expected, count);
    binary_loop(binary, Operands::kArrays)(is_swapped ? kept : expected,
                                           is_swapped ? expected : kept, expected, count);

    const Array out(count);
    const ChainLink links[] = {
        {.op = UnaryOp::kAbs, .load = kX},
        {.op = unary, .store = kTemporary},
        {.op = BinaryOp::kMul, .load = kY, .other = kScalar},
        {.op = binary, .other = kTemporary, .is_swapped = is_swapped, .store = kOut}};
    const Kind kinds[] = {Kind::kArray, Kind::kArray, Kind::kScalar, Kind::kTemporary,
                          Kind::kArray};
    float* const data[] = {x, y, scalar, nullptr, out};
    Chain(links, kinds).run(data, count);
    ASSERT_TRUE(same_bits(out.values(), expected.values())) << trial;
  }
}

TEST_P(ChainTest, TakesEveryFormOfALink) {
  constexpr size_t kCount = 150;
  enum : int16_t { kX, kY, kScalar, kOut };
  const Kind kinds[] = {Kind::kArray, Kind::kArray, Kind::kScalar, Kind::kArray};
  const float scalars[] = {0.25F, -0.5F, kNan, 0};
  for (int trial = 0; trial < 8 * (static_cast<int>(BinaryOp::kMinimum) + 1) * 4; ++trial) {
    const auto op = static_cast<BinaryOp>(trial / 32);
    const int16_t first = trial % 2 == 0 ? kX : kScalar, other = trial / 2 % 2 == 0 ? kY : kScalar;
    const bool is_swapped = trial / 4 % 2 == 0;
    const Array x(random_floats(kCount)), y(random_floats(kCount));
    const Array scalar(std::vector<float>(kCount, scalars[trial / 8 % 4]));
    x[3] = y[70] = kNan;
    const Array out(kCount), expected(kCount);
    float* const data[] = {x, y, scalar, out};
    binary_loop(op, Operands::kArrays)(data[is_swapped ? other : first],
                                       data[is_swapped ? first : other], expected, kCount);
    const ChainLink link{op, first, other, is_swapped, kOut};
    Chain({&link, 1}, kinds).run(data, kCount);
    for (size_t i = 0; i < kCount; ++i)
      ASSERT_TRUE(out[i] == expected[i] || (std::isnan(out[i]) && std::isnan(expected[i])))
          << trial;
  }
}

}  // namespace
}  // namespace hansa::kernels
