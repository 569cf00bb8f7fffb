#include "hansa/learning/laid_model.h"

#include <gmock/gmock.h>

#include "hansa/backends/cpu/fusions.h"
#include "hansa/learning/local_passes.h"
#include "hansa/learning/model_parts.h"
#include "hansa/learning/sequential.h"
#include "hansa/ops/builtin.h"
#include "tests/learning/support.h"
#include "tests/support/lowered.h"

namespace hansa::learning {
namespace {

/// It gives its own gradients, as a converted model does.
Model plain_model() {
  static const Model layers =
      sequential_classifier({3}, {dense(3, Activation::kTanh), dense(3), dense(2)});
  return assemble_model(take_apart(layers));
}

/// The same, with its kernels shown as PyTorch shows them.
Model hinted_model() {
  Model model = plain_model();
  for (const Type& weight : model.weights["trainable"].leaves()) {
    const Shape& shape = weight.shape();
    model.layouts.push_back(
        shape.rank() == 2 ? Layout{shape.to_vector(), {1, 0}, {shape[1], shape[0]}} : Layout());
  }
  const std::vector<Layout> there = model.layouts;
  model = laid_model(model);
  for (const Layout& layout : there) {
    model.layouts.push_back(
        layout.is_plain() ? layout : Layout{layout.shape.to_vector(), {1, 0}, Shape(layout.runs)});
  }
  return model;
}

std::vector<float> numbers_of(const Value& value) {
  std::vector<float> numbers;
  for (const Tensor& tensor : flatten(value, type_of(value))) {
    if (tensor.dtype() != DType::kFloat32) continue;
    numbers.insert(numbers.end(), tensor.values<float>().begin(), tensor.values<float>().end());
  }
  return numbers;
}

TEST(LaidModelTest, AHintChangesNoResultOfAPass) {
  const Model hinted = hinted_model();
  Model bare = hinted;
  bare.layouts.clear();
  const Value batch = Value::structure({{"x", Tensor::of<float>({2, 3}, {1, -2, 3, 0.5, 4, -1})},
                                        {"y", Tensor::vector<int32_t>({0, 1})}});
  const Value batches = Value::sequence({batch, batch}, hinted.batch);
  Runtime runtime;
  const Value first = runtime.run(local_computation(hinted.initial_weights));
  const Type& trainable = hinted.weights["trainable"];
  const Optimizer optimizer = adam({.learning_rate = 0.1});
  for (const Subset& trained :
       {Subset(trainable), Subset(trainable, {false, true, true, false, true, true})}) {
    const auto results = [&](const Model& model) {
      const Value state = runtime.run(local_computation([&](const GraphBuilder& graph) {
        return optimizer.initial_state(graph, trained.type());
      }));
      const Computation pass = training_pass(model, optimizer, trained);
      const Value once = runtime.run(pass, Value::tuple({first, state, batches}));
      return numbers_of(Value::tuple(
          {once, runtime.run(pass, Value::tuple({once["weights"], once["optimizer"], batches})),
           runtime.run(gradient_pass(model, trained), Value::tuple({first, batches}))}));
    };
    EXPECT_THAT(results(hinted), testing::Pointwise(testing::FloatNear(1e-5F), results(bare)));
  }
  const auto loss = [&](const Model& model) {
    return runtime.run(evaluation_pass(model), Value::tuple({first, batches}))["loss"]
        .item<double>();
  };
  EXPECT_NEAR(loss(hinted), loss(bare), 1e-6);
}

TEST(LaidModelTest, AStepOnLaidWeightsHasTheOpsOfOneThatNeverHadAnotherLayout) {
  const auto ops_of = [](const Model& model) {
    const Type batch = Type::structure(
        {{"x", Type::tensor(DType::kFloat32, {4, 3})}, {"y", Type::tensor(DType::kInt32, {4})}});
    const Computation step = local_computation(
        Type::tuple({model.weights, batch}), [&](const Symbols& weights, const Symbols& examples) {
          const Symbols totals = model.initial_totals(examples["x"].symbol().graph());
          return map_leaves(weights["trainable"],
                            *model.forward(weights, totals, examples, true).gradients,
                            [](const Symbol& w, const Symbol& g) { return w - 0.1 * g; });
        });
    engine::Program program =
        test::lowered(graph_program_of(step.expr())->subgraph(), builtin_ops());
    engine::optimize(program);
    std::vector<std::string> names;
    for (const engine::Instruction& instruction : program.code)
      names.push_back(instruction.op->name());
    return names;
  };
  EXPECT_THAT(ops_of(hinted_model()), testing::Contains("Transpose"));
  EXPECT_EQ(ops_of(laid_model(hinted_model())), ops_of(plain_model()));
}

TEST(TapsTest, LayersGiveTheirOutputsUnderTheNamesOfTheirWeights) {
  const Model own = sequential_classifier(
      {3}, {dense(4), residual({dense(2), activation(Activation::kRelu)}, {dense(2)}), dense(5)});
  const Computation step = take_apart(own).step(true);
  const Type& result = step.type().result();
  EXPECT_EQ(to_string(result["taps"]),
            "<dense=float32[?,4],residual.dense=float32[?,2],residual.activation=float32[?,2],"
            "residual.shortcut.dense=float32[?,2],residual=float32[?,2],dense_1=float32[?,5]>");
  EXPECT_EQ(result["outputs"], result["taps"]["dense_1"]);
  EXPECT_THAT(own.weight_names, testing::Contains("residual.shortcut.dense.kernel"));
}

}  // namespace
}  // namespace hansa::learning
