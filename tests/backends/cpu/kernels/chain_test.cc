#include "hansa/backends/cpu/kernels/chain.h"

#include <algorithm>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(ChainTest);

using Kind = ChainOperand::Kind;

TEST_P(ChainTest, HasTheBitsOfSeparateLoops) {
  enum : int16_t { kX, kY, kScalar, kTemporary, kOut };
  for (int trial = 0; trial < 200; ++trial) {
    const size_t count = between(1, 300), first = between(0, 1) * count / 3;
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
    std::copy_n(&expected[0], first, &out[0]);
    const ChainLink links[] = {
        {.op = UnaryOp::kAbs, .load = kX},
        {.op = unary, .store = kTemporary},
        {.op = BinaryOp::kMul, .load = kY, .other = kScalar},
        {.op = binary, .other = kTemporary, .is_swapped = is_swapped, .store = kOut}};
    const ChainOperand operands[] = {{Kind::kArray, x},
                                     {Kind::kArray, y},
                                     {Kind::kScalar, scalar},
                                     {Kind::kTemporary, nullptr},
                                     {Kind::kArray, out}};
    run_chain(links, operands, first, count);
    ASSERT_TRUE(same_bits(out.values(), expected.values())) << trial;
  }
}

}  // namespace
}  // namespace hansa::kernels
