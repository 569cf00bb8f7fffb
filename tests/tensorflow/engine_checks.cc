// The TensorFlow engine, on the package of the `python3` in PATH. `make test-tensorflow` runs it.
#include <fstream>

#include "hansa/hansa.h"
#include "tests/support/files.h"
#include "tests/support/foreign.h"
#include "tests/support/messages.h"
#include "tests/support/programs.h"

namespace hansa {
namespace {

using test::message_of;
using test::raw_computation;
using test::unary_computation;
using testing::AllOf;
using testing::HasSubstr;

Runtime on_tensorflow(bool allow_io = false) {
  return Runtime(
      {.threads = 2,
       .engine = {.kind = EngineKind::kTensorFlow, .tensorflow = {.allow_io = allow_io}}});
}

Node constant(const std::string& name, const Tensor& value) {
  return {.name = name, .op = "Const", .attrs = {{"dtype", value.dtype()}, {"value", value}}};
}

TEST(TensorFlowEngine, AgreesWithTheNativeOneOnRandomPrograms) {
  Runtime native({.engine = {.kind = EngineKind::kNative}});
  Runtime foreign = on_tensorflow();
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const auto [computation, argument] = test::random_program(seed);
    EXPECT_TRUE(
        test::same_value(foreign.run(computation, argument), native.run(computation, argument)))
        << "seed " << seed;
  }
}

TEST(TensorFlowEngine, TakesOverWhatTheNativeOneLacksAndSaysSoOnce) {
  std::vector<std::string> notices;
  Runtime runtime({.engine = {.on_notice = [&](const auto& text) { notices.push_back(text); }}});
  for (int again = 0; again < 2; ++again) {
    const Computation round =
        federated_computation(parse_type("{float32}@CLIENTS"), [](const Traced& x) {
          const Traced total = federated_sum(federated_map(unary_computation("Dawsn"), x));
          return federated_map(unary_computation("Neg"), total);
        });
    // Dawson's integral is 0.5380795 at one.
    EXPECT_NEAR(runtime.run(round, Value::clients({1.0F, 0.0F, 1.0F})).item<float>(), -1.076159,
                1e-5);
  }
  EXPECT_THAT(notices, testing::ElementsAre(testing::EndsWith("lacks: Dawsn")));
}

TEST(TensorFlowEngine, ListsWhatNeitherEngineHas) {
  const Computation both = federated_computation(DType::kFloat32, [](const Traced& x) {
    return unary_computation("Novel")(unary_computation("Dawsn")(x));
  });
  EXPECT_THAT(message_of([&] { Runtime().run(both, 1.0F); }),
              AllOf(HasSubstr("native engine lacks these ops: Dawsn, Novel"),
                    HasSubstr("TensorFlow lacks these ops: Novel")));
}

TEST(TensorFlowEngine, CarriesStringsOfAnySize) {
  const Computation same = raw_computation(
      "(str[?] -> str[?])", {{"y", "Identity", {{"x"}}, {}, {}, {{"T", DType::kString}}}});
  using Texts = std::vector<std::string>;
  for (const Texts& texts : {Texts{}, Texts{"", std::string("a\0b", 3), std::string(999, 'z')}})
    EXPECT_EQ(on_tensorflow().run(same, Tensor::vector(texts)).tensor().to_vector<std::string>(),
              texts);
}

TEST(TensorFlowEngine, TakesADatasetAndGivesALazyOne) {
  const Type element = parse_type("<b=int32[?],a=str>");
  const Computation endless =
      raw_computation("(<b=int32[?],a=str>* -> <b=int32[?],a=str>*)",
                      {constant("count", Tensor::scalar(int64_t{-1})),
                       {.name = "y",
                        .op = "RepeatDataset",
                        .inputs = {{"x"}, {"count"}},
                        .attrs = {{"output_types", std::vector{DType::kString, DType::kInt32}},
                                  {"output_shapes", std::vector{Shape(), Shape{kUnknown}}}}}});
  const auto row = [](const std::vector<int32_t>& b, const char* a) {
    return Value::structure({{"b", Tensor::vector(b)}, {"a", a}});
  };
  // The result outlives its runtime, and each pass has its own position.
  const Value result =
      on_tensorflow().run(endless, Value::sequence({row({1, 2}, "p"), row({3}, "q")}, element));
  const auto first = result.dataset()->iterate();
  const auto second = result.dataset()->iterate();
  std::string seen;
  for (Iterator* pass : {first.get(), first.get(), second.get(), first.get()}) {
    std::vector<Tensor> leaves;
    ASSERT_TRUE(pass->next(leaves));
    seen += to_string(leaves[0]) + leaves[1].item<std::string>();
  }
  EXPECT_EQ(seen, "[1,2]p[3]q[1,2]p[1,2]p");
  EXPECT_TRUE(on_tensorflow()
                  .run(endless, Value::sequence(std::vector<Value>(), element))
                  .elements()
                  .empty());
}

TEST(TensorFlowEngine, KeepsNothingFromOneCallToTheNext) {
  const Attrs types = {{"Tin", DType::kInt64}, {"Tout", DType::kInt64}};
  const Computation count =
      raw_computation("(int64 -> int64)",
                      {{.name = "table",
                        .op = "MutableHashTableV2",
                        .attrs = {{"key_dtype", DType::kInt64},
                                  {"value_dtype", DType::kInt64},
                                  {"shared_name", "t"}}},
                       {"insert", "LookupTableInsertV2", {{"table"}, {"x"}, {"x"}}, {}, {}, types},
                       {"size", "LookupTableSizeV2", {{"table"}}, {"insert"}}});
  Runtime runtime = on_tensorflow();
  for (const int64_t key : {1, 2, 3}) EXPECT_EQ(runtime.run(count, key).item<int64_t>(), 1);
}

TEST(TensorFlowEngine, NamesTheClientAndTheNodeAtFault) {
  const Computation divide = raw_computation(
      "(int32 -> int32)", {{"ratio", "FloorDiv", {{"x"}, {"x"}}, {}, {}, {{"T", DType::kInt32}}}});
  const Computation round = federated_computation(
      parse_type("{int32}@CLIENTS"), [&](const Traced& x) { return federated_map(divide, x); });
  EXPECT_THAT(message_of<ExecutionError>([&] {
                on_tensorflow().run(round, Value::clients({1, 0}, {"ann", "bo"}));
              }),
              AllOf(HasSubstr("'bo'"), HasSubstr("ratio"), HasSubstr("division by zero")));
}

TEST(TensorFlowEngine, ReadsAFileOnlyIfAllowed) {
  const test::ScratchFolder folder;
  const std::string path = folder / "note";
  std::ofstream(path) << "hello";
  const Function reader{.signature = Signature::parse("reader(path: string) -> (text: string)"),
                        .nodes = {{"read", "ReadFile", {{"path"}}}},
                        .ret = {{"text", Endpoint::parse("read:contents:0")}}};
  for (const Computation& read :
       {raw_computation("(str -> str)", {{"y", "ReadFile", {{"x"}}}}),
        raw_computation("(str -> str)", {{"y", "reader", {{"x"}}}}, Library({reader}))}) {
    EXPECT_THAT(message_of([&] { Runtime().run(read, path); }),
                HasSubstr("may touch files or the network: ReadFile;"));
    EXPECT_THAT(message_of([&] { on_tensorflow().run(read, path); }), HasSubstr("--allow-io"));
    EXPECT_EQ(on_tensorflow(true).run(read, path).item<std::string>(), "hello");
  }
}

TEST(TensorFlowEngine, AnAbsentDeviceListsThePresentOnes) {
  EXPECT_THAT(message_of([] { Runtime({.engine = {.device = "/GPU:99"}}).threads(); }),
              testing::AllOf(testing::HasSubstr("the present ones are: /device:CPU:0"),
                             testing::Not(testing::HasSubstr("TensorFlow may have more"))));
}

}  // namespace
}  // namespace hansa
