// `run_all` compares an op's kernel with its formula, which the engine runs with its passes off.
#include "hansa/autodiff/gradients.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

TEST(Gru, MixesTheLastOutputWithACandidate) {
  // The first gate is a half, the second is one, and the candidate is tanh(1 + reset * 2).
  const std::vector<Tensor> inputs = {floats({1, 1, 3}, {0, 50, 1}), floats({1, 1}, {0.5F}),
                                      floats({1, 3}, {0, 0, 2}), floats({3}, {0, 0, 1})};
  EXPECT_TRUE(close(run_op("HansaGru", inputs), floats({1, 1, 1}, {0.747527F})));
  EXPECT_TRUE(
      close(run_op("HansaGru", inputs, {{"reset_first", true}}), floats({1, 1, 1}, {0.5F})));
}

TEST(Gru, HasItsFormulasResultsAndGradientsAtAnySize) {
  Random random(3);
  for (const Shape& sizes : std::vector<Shape>{
           {1, 1, 1}, {4, 3, 5}, {3, 10, 17}, {2, 13, 40}, {0, 2, 3}, {2, 0, 3}, {2, 3, 0}}) {
    SCOPED_TRACE(to_string(sizes));
    const int64_t units = sizes[2];
    const std::vector<Tensor> inputs = {
        random_tensor(random, sizes.with_dim(2, 3 * units)), random_tensor(random, sizes.slice(1)),
        random_tensor(random, {units, 3 * units}), random_tensor(random, {3 * units})};
    const auto build = [&](Inputs in) {
      const Symbol y = in[0].graph().apply("HansaGru", {in[0], in[1], in[2] * 0.2, in[3]},
                                           {{"reset_first", units % 2 == 0}});
      std::vector<Symbol> all = gradients(tanh(y + 0.3), in);
      all.push_back(y);
      return all;
    };
    const std::vector<Tensor> results = run_all(build, inputs);
    for (size_t at = 0; at < inputs.size(); ++at)
      EXPECT_EQ(results[at].shape(), inputs[at].shape());
  }
}

TEST(Gru, RefusesShapesThatDoNotFit) {
  Random random(4);
  const std::vector<Shape> shapes = {{2, 1, 6}, {1, 2}, {2, 6}, {6}};
  for (size_t wrong = 0; wrong < shapes.size(); ++wrong) {
    std::vector<Tensor> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(random_tensor(random, shape));
    inputs[wrong] = random_tensor(random, shapes[wrong].with_dim(shapes[wrong].rank() - 1, 3));
    EXPECT_THAT(message_of<Error>([&] { run_op("HansaGru", inputs); }),
                testing::HasSubstr(fmt::format("input {} must have the shape", wrong)));
  }
}

}  // namespace
}  // namespace hansa::test
