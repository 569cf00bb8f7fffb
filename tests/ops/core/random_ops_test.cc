// Random ops. The expected numbers are those that TensorFlow 2.22 draws from the same seeds.
#include <limits>

#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

const Attrs kSeeds = {{"seed", 1}, {"seed2", 2}};

Tensor seed() { return ints({2}, {1, 2}); }

TEST(RandomOps, DrawNormalNumbers) {
  Attrs attrs = kSeeds;
  attrs["dtype"] = DType::kFloat32;
  EXPECT_TRUE(close(run_op("RandomStandardNormal", {ints({1}, {3})}, attrs),
                    floats({3}, {-1.0467793, 0.8397046, 1.2358364})));
  EXPECT_TRUE(close(run_op("StatelessTruncatedNormal", {ints({1}, {5}), seed()}),
                    floats({5}, {0.5441101, 0.2073803, 0.0735643, 0.0464346, 0.1682059})));
  const Tensor many = run_op("StatelessTruncatedNormal", {ints({1}, {2000}), seed()});
  EXPECT_THAT(many.to_vector<float>(), ::testing::Each(::testing::FloatNear(0, 2)));
}

TEST(RandomOps, DrawIntegers) {
  const auto between = [](int32_t low, int32_t high) {
    return run_op("RandomUniformInt", {ints({1}, {5}), ints({}, {low}), ints({}, {high})}, kSeeds);
  };
  EXPECT_EQ(to_string(between(-3, 50)), "[16,1,11,47,17]");
  EXPECT_THAT(message_of<ExecutionError>([&] { between(3, 3); }), ::testing::HasSubstr("3 and 3"));
  EXPECT_EQ(to_string(run_op("StatelessRandomUniformFullInt", {ints({1}, {2}), seed()})),
            "[7464880146280614444,1591045637757961278]");
}

TEST(RandomOps, ShuffleAndChooseClasses) {
  EXPECT_EQ(to_string(run_op("RandomShuffle", {ints({6}, {0, 1, 2, 3, 4, 5})}, kSeeds)),
            "[5,1,4,0,3,2]");
  const Tensor logits = floats({1, 4}, {0, 1, -std::numeric_limits<float>::infinity(), 0.5});
  EXPECT_EQ(to_string(run_op("StatelessMultinomial", {logits, ints({}, {8}), seed()})),
            "[[3,3,0,3,1,1,3,1]]");
}

}  // namespace
}  // namespace hansa::test
