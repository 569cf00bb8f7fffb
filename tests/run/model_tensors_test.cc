#include "hansa/run/model_tensors.h"

#include <gmock/gmock.h>

#include <sstream>

#include "hansa/learning/constants.h"
#include "hansa/learning/sequential.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using test::message_of;
using testing::ElementsAre;
using testing::HasSubstr;

const Tensor kKernel = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
const Tensor kTransposed = Tensor::of<float>({2, 2}, {1, 3, 2, 4});

learning::Model model_with_constants() {
  learning::Model model = learning::sequential_classifier(
      {2}, {learning::dense(2, learning::Activation::kLinear, false)});
  model.constants = std::make_shared<learning::Constants>(
      learning::Constants{{{"base", {kTransposed, {{2, 2}, {1, 0}, {2, 2}}, {2, 2}}}},
                          {{"tied", "dense.kernel"}, {"base_again", "base"}}});
  return model;
}

std::vector<std::string> names_of(const Value& tensors) {
  std::vector<std::string> names;
  for (size_t index = 0; index < tensors.size(); ++index) names.push_back(tensors.name(index));
  return names;
}

TEST(ModelTensorsTest, AFileHasTheConstantsUnlessTheyAreLarge) {
  const learning::Model model = model_with_constants();
  const Value weights = Value::structure({{"dense.kernel", kKernel}});
  std::ostringstream notices;
  const Value all = saved_tensors(model, weights, notices, 16);
  EXPECT_THAT(names_of(all), ElementsAre("base", "base_again", "dense.kernel", "tied"));
  EXPECT_THAT(all["base_again"].tensor().to_vector<float>(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(notices.str(), "");
  EXPECT_THAT(names_of(weights_among(model, all)), ElementsAre("dense.kernel"));

  EXPECT_THAT(names_of(saved_tensors(model, weights, notices, 15)),
              ElementsAre("dense.kernel", "tied"));
  EXPECT_THAT(notices.str(), HasSubstr("strict=False"));
}

TEST(ModelTensorsTest, AWeightComesUnderAnyOfItsNames) {
  const learning::Model model = model_with_constants();
  for (const Value& given : {Value::structure({{"tied", kKernel}}),
                             Value::structure({{"dense.kernel@2x2:10", kTransposed}})}) {
    EXPECT_THAT(weights_among(model, given)["dense.kernel"].tensor().to_vector<float>(),
                ElementsAre(1, 2, 3, 4));
  }
}

TEST(ModelTensorsTest, WhatCannotBeAppliedIsRefusedByName) {
  const learning::Model model = model_with_constants();
  const auto refusal = [&](const std::string& name, const Tensor& tensor) {
    return message_of([&] {
      weights_among(model, Value::structure({{"dense.kernel", kKernel}, {name, tensor}}));
    });
  };
  EXPECT_THAT(refusal("base_again", kTransposed), HasSubstr("'base_again' is frozen"));
  EXPECT_THAT(refusal("tied", kTransposed), HasSubstr("'dense.kernel' and 'tied' differ"));
  EXPECT_THAT(refusal("tied@2x3:10", kKernel), HasSubstr("does not fit the shape [2,2]"));
  EXPECT_THAT(refusal("tied@2x2:11", kKernel), HasSubstr("does not fit the shape [2,2]"));
}

}  // namespace
}  // namespace hansa::program
