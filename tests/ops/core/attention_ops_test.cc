// `run_all` compares an op's kernel with its formula, which the engine runs with its passes off.
#include <cmath>

#include "hansa/autodiff/gradients.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

const Tensor kNoMask = Tensor::full(DType::kBool, {1, 1, 1, 1}, 1);
const Tensor kSeed = Tensor::vector<int64_t>({-7, 11});

/// The result, and the gradients of its first `count` inputs.
std::vector<Tensor> with_gradients(const char* op, const std::vector<Tensor>& inputs, size_t count,
                                   const Attrs& attrs = {}) {
  return run_all(
      [&](Inputs in) {
        const Symbol y = in[0].graph().apply(op, in, attrs);
        std::vector<Symbol> all = gradients(tanh(y + 0.3), std::span(in).first(count));
        all.insert(all.begin(), y);
        return all;
      },
      inputs);
}

TEST(Attention, WeighsValuesByTheSoftmaxOfScores) {
  const Tensor queries = floats({1, 2, 1, 1}, {1, 1}),
               keys = floats({1, 2, 1, 1}, {0, std::log(9.0F)});
  const Tensor values = floats({1, 2, 1, 1}, {4, 8});
  const auto attend = [&](const Tensor& mask, bool causal) {
    return run_op("HansaAttention", {queries, keys, values, mask, kSeed},
                  {{"scale", 0.5F}, {"causal", causal}});
  };
  EXPECT_TRUE(close(attend(kNoMask, false), floats({1, 2, 1, 1}, {7, 7})));
  EXPECT_TRUE(close(attend(kNoMask, true), floats({1, 2, 1, 1}, {4, 7})));
  // The first query then sees no key.
  EXPECT_TRUE(close(attend(Tensor::of<bool>({1, 1, 1, 2}, {false, true}), true),
                    floats({1, 2, 1, 1}, {0, 8})));
}

Tensor random_mask(Random& random, const Shape& whole) {
  std::vector<int64_t> sizes = whole.to_vector();
  for (int64_t& size : sizes) size = random.below(3) == 0 ? 1 : size;
  Tensor mask = random_tensor(random, Shape(sizes));
  const uint64_t kind = random.below(4);
  const bool has_holes = random.below(2) == 0;
  std::vector<bool> seen;
  for (size_t row = 0; row < mask.size() / sizes[3]; ++row) {
    const auto begin = static_cast<int64_t>(random.below(2) * random.below(sizes[3]));
    const auto end = static_cast<int64_t>(random.below(sizes[3] + 1));
    for (int64_t key = 0; key < sizes[3]; ++key)
      seen.push_back(key >= begin && key < end && !(has_holes && random.below(4) == 0));
  }
  if (kind == 0) return Tensor::of(mask.shape(), seen);
  for (size_t index = 0; index < mask.size(); ++index) {
    float& entry = mask.mutable_data<float>()[index];
    entry = !seen[index] ? (kind == 1 ? -INFINITY : std::numeric_limits<float>::lowest())
                         : (kind == 2 ? 0 : entry);
  }
  return mask;
}

TEST(Attention, HasItsFormulasValuesAndGradients) {
  Random random(5);
  const auto up_to = [&](uint64_t most) { return static_cast<int64_t>(1 + random.below(most)); };
  for (int trial = 0; trial < 80; ++trial) {
    const int64_t batch = up_to(2), queries = up_to(60), keys = up_to(60), groups = up_to(2);
    const int64_t heads = groups * up_to(3), width = up_to(20);
    const std::vector<Tensor> inputs = {random_tensor(random, {batch, queries, heads, width}),
                                        random_tensor(random, {batch, keys, groups, width}),
                                        random_tensor(random, {batch, keys, groups, up_to(20)}),
                                        random_mask(random, {batch, heads, queries, keys}), kSeed};
    SCOPED_TRACE(trial);
    with_gradients(
        "HansaAttention", inputs, 3,
        {{"scale", 0.7F}, {"causal", trial % 2 == 0}, {"rate", trial % 3 == 0 ? 0.3F : 0}});
  }
}

TEST(Attention, DropsThatShareOfTheKeysAndKeepsTheMean) {
  const Tensor zeros = Tensor::zeros(DType::kFloat32, {1, 4000, 1, 1});
  const Tensor one = Tensor::full(DType::kFloat32, {1, 1, 1, 1}, 1);
  const Tensor out = run_op("HansaAttention", {zeros, one, one, kNoMask, kSeed}, {{"rate", 0.2F}});
  const auto dropped = std::ranges::count(out.values<float>(), 0.0F);
  EXPECT_NEAR(dropped, 800, 80);
  EXPECT_EQ(std::ranges::count(out.values<float>(), 1.25F), 4000 - dropped);
}

TEST(Attention, RefusesShapesThatDoNotFit) {
  const auto attend = [](const Shape& keys, const Shape& mask) {
    const Tensor both = Tensor::zeros(DType::kFloat32, keys);
    run_op("HansaAttention", {Tensor::zeros(DType::kFloat32, {2, 3, 4, 5}), both, both,
                              Tensor::zeros(DType::kBool, mask), kSeed});
  };
  EXPECT_THAT(message_of<ValueError>([&] {
                attend({2, 6, 3, 5}, {1, 1, 1, 1});
              }),
              testing::HasSubstr("4 heads of queries cannot share 3"));
  EXPECT_THAT(message_of<ValueError>([&] {
                attend({2, 6, 2, 5}, {2, 1, 3, 3});
              }),
              testing::HasSubstr("does not broadcast to [2,4,3,6]"));
}

TEST(Rotate, TurnsEachHeadsHalves) {
  EXPECT_TRUE(close(run_op("HansaRotate", {floats({1, 1, 1, 2}, {1, 2}), floats({1, 1, 2}, {3, 4}),
                                           floats({1, 1, 2}, {5, 6})}),
                    floats({1, 1, 1, 2}, {-7, 14})));
  Random random(1);
  for (const int64_t tables : {1, 3}) {
    with_gradients("HansaRotate",
                   {random_tensor(random, {3, 5, 2, 38}), random_tensor(random, {tables, 5, 38}),
                    random_tensor(random, {3, 5, 38})},
                   1);
  }
}

TEST(Normalize, HasItsFormulasValuesAndGradients) {
  const Tensor scale = floats({2}, {2, 3}), offset = floats({2}, {0, 1});
  EXPECT_TRUE(
      close(run_op("HansaNormalize", {floats({1, 2}, {1, 7}), scale, offset}, {{"epsilon", 0.0F}}),
            floats({1, 2}, {-2, 4})));
  EXPECT_TRUE(close(run_op("HansaNormalize", {floats({1, 2}, {1, 7}), scale, offset},
                           {{"epsilon", 0.0F}, {"centered", false}}),
                    floats({1, 2}, {0.4F, 5.2F})));
  Random random(2);
  for (const Shape& shape : {Shape{70, 7}, Shape{3, 100}, Shape{2, 5000}, Shape{0, 4}}) {
    for (const size_t wanted : {1, 3}) {
      with_gradients("HansaNormalize",
                     {random_tensor(random, shape, 1, 4), random_tensor(random, {shape[1]}),
                      random_tensor(random, {shape[1]})},
                     wanted, {{"centered", shape[0] != 3}});
    }
  }
}

TEST(Gates, HaveTheirFormulasValuesAndGradients) {
  Random random(3);
  for (const auto& [op, at_one] : {std::pair{"HansaGelu", 0.8413447F},
                                   {"HansaGeluTanh", 0.841192F},
                                   {"HansaSilu", 0.7310586F}}) {
    EXPECT_TRUE(close(run_op(op, {floats({3}, {1, -200, 200})}), floats({3}, {at_one, 0, 200})));
    with_gradients(op, {random_tensor(random, {999}, -12, 12)}, 1);
  }
}

}  // namespace
}  // namespace hansa::test
