#include "hansa/engine/embed.h"

#include <gmock/gmock.h>

#include "hansa/local/factories.h"
#include "hansa/ops/math.h"
#include "tests/support/messages.h"
#include "tests/support/stateful.h"

namespace hansa::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Kind = TestVariable::Kind;

constexpr DType kInt = DType::kInt32;
constexpr const char* kFullName = "/job:localhost/replica:0/task:0/device:CPU:0";

TEST(Devices, AreFoundByEachOfTensorFlowsSpellings) {
  for (const char* name : {"", "CPU", "CPU:0", "/CPU:0", "/cpu:0", "/device:CPU:0", "/device:CPU:*",
                           "/job:localhost", kFullName}) {
    EXPECT_EQ(to_string(find_device(name)), kFullName) << name;
  }
  const std::vector<Device> present = {{"CPU", 0}, {"GPU", 0}, {"GPU", 1}};
  EXPECT_EQ(find_device("GPU", present), present[1]);
  EXPECT_EQ(find_device("/device:GPU:1", present), present[2]);
}

TEST(Devices, AnAbsentOneIsAnErrorThatListsThePresent) {
  for (const char* name : {"/GPU:0", "CPU:1", "CPU:", "CPU:x", "CPU:0:0", "/device", "//CPU:0",
                           "/job:worker/device:CPU:0", "/task:1/CPU:0", "/there_is_no_such"}) {
    EXPECT_THAT(message_of([&] { find_device(name); }),
                AllOf(HasSubstr(name), HasSubstr("present ones are: /device:CPU:0")));
  }
}

class Embed : public ::testing::TestWithParam<bool> {
 protected:
  static EmbeddedComputation embed(const std::optional<Type>& parameter,
                                   const LocalFunction& function) {
    const auto [computation, type] = create_computation_for_py_fn(function, parameter);
    return embed_tensorflow_computation(computation, type, "/CPU:0", {.optimize = GetParam()});
  }
};
INSTANTIATE_TEST_SUITE_P(PassesOnAndOff, Embed, ::testing::Bool());

TEST_P(Embed, TakesNoArgumentAndSaysWhereTheResultIs) {
  const auto seven =
      embed({}, [](const GraphBuilder& graph, const Symbols&) { return int_constant(graph, 7); });
  EXPECT_EQ(seven().value.item<int32_t>(), 7);
  EXPECT_EQ(to_string(seven().device), kFullName);
  EXPECT_THAT(message_of<TypeError>([&] { seven(1); }), HasSubstr("takes no argument"));
}

TEST_P(Embed, TakesTensors) {
  const auto twice = embed(Type::tensor(kInt, {kUnknown}),
                           [](const GraphBuilder&, const Symbol& x) { return x * 2; });
  EXPECT_EQ(to_string(twice(Tensor::vector<int32_t>({1, 2})).value), "[2,4]");
  EXPECT_EQ(to_string(twice(Tensor::vector<int32_t>({3})).value), "[6]");
  EXPECT_THROW(twice(), TypeError);
  EXPECT_THROW(twice(Tensor::vector<float>({1.5})), TypeError);
}

TEST_P(Embed, TakesAndGivesNamedStructs) {
  const auto both =
      embed(Type::structure({{"b", kInt}, {"a", kInt}}), [](const GraphBuilder&, const Symbols& x) {
        return Symbols{{"sum", x["a"] + x["b"]}, {"gap", x["a"] - x["b"]}};
      });
  EXPECT_EQ(to_string(both(Value::structure({{"b", 1}, {"a", 5}})).value), "<sum=6,gap=4>");
  EXPECT_THROW(both(Value::structure({{"b", 1}, {"c", 5}})), TypeError);
}

TEST_P(Embed, TakesAndGivesDatasets) {
  const auto sum = embed(Type::sequence(kInt), [](const GraphBuilder&, const Symbols& data) {
    return Symbols::tuple({reduce_dataset(data, binary_function("f", "AddV2")), data});
  });
  const Value data = Value::sequence({10, 20}, kInt);
  const Value result = sum(data).value;
  EXPECT_EQ(result[0].item<int32_t>(), 30);
  EXPECT_EQ(to_string(result[1]), to_string(data));
}

TEST_P(Embed, VariablesStartFreshAndNeverMeet) {
  for (const Kind kind : {Kind::kResource, Kind::kReference}) {
    const auto starting_at = [&](int32_t initial) {
      return embed(kInt, [&](const GraphBuilder& graph, const Symbol& x) {
        return TestVariable(int_constant(graph, initial), kind).add(x);
      });
    };
    const auto ten = starting_at(10);
    const auto twenty = starting_at(20);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(ten(1).value.item<int32_t>(), 11);
      EXPECT_EQ(twenty(2).value.item<int32_t>(), 22);
    }
  }
}

TEST_P(Embed, RunsWhatControlDependenciesAskForAndNothingElse) {
  for (const Kind kind : {Kind::kResource, Kind::kReference}) {
    const auto call = embed(kInt, [&](const GraphBuilder& graph, const Symbol& x) {
      const TestVariable total(x, kind);
      total.add(int_constant(graph, 100));
      return total.read({total.add(int_constant(graph, 1)).endpoint().node});
    });
    EXPECT_EQ(call(5).value.item<int32_t>(), 6);
  }
}

TEST_P(Embed, DrawsNewRandomNumbersOnEachCall) {
  const auto draw = embed({}, [](const GraphBuilder& graph, const Symbols&) {
    return random_uniform(shape_constant(graph, {8}));
  });
  EXPECT_FALSE(identical(draw().value.tensor(), draw().value.tensor()));
}

TEST(EmbedChecks, RefuseAnotherTypeDeviceOrKindOfComputation) {
  const Expr identity = create_identity(kInt).computation;
  EXPECT_THAT(message_of<TypeError>([&] {
                embed_tensorflow_computation(identity, Type::function(kInt, DType::kBool));
              }),
              AllOf(HasSubstr("(int32 -> bool)"), HasSubstr("(int32 -> int32)")));
  EXPECT_THROW(embed_tensorflow_computation(identity, {}, "/GPU:0"), ValueError);
  EXPECT_THROW(embed_tensorflow_computation(Expr::reference({"f", identity.type()})), TypeError);
}

TEST(EmbedChecks, RefuseABindingThatNamesNoTensor) {
  const GraphProgram::Parts good = graph_program_of(create_identity(kInt).computation)->parts();
  for (const char* name : {"gone:0", "arg:1", "Identity:1"}) {
    for (const bool is_result : {false, true}) {
      GraphProgram::Parts parts = good;
      (is_result ? parts.result : *parts.parameter).tensor = Endpoint::parse(name);
      EXPECT_THAT(
          message_of<TypeError>([&] {
            embed_tensorflow_computation(Expr::compiled(std::make_shared<GraphProgram>(parts)));
          }),
          HasSubstr(name));
    }
  }
}

}  // namespace
}  // namespace hansa::test
