// Strings, their hashes and lookup tables.
#include "hansa/ops/builtin.h"
#include "tests/support/arrays.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

Tensor text(const std::string& value) { return Tensor::scalar(value); }
Tensor texts(const std::vector<std::string>& values) { return Tensor::vector(values); }

TEST(Strings, AreMeasuredAndCutInBytesOrCharacters) {
  const Attrs characters = {{"unit", "UTF8_CHAR"}};
  EXPECT_EQ(printed("StringLength", {texts({"", "größe"})}), "[0,7]");
  EXPECT_EQ(printed("StringLength", {texts({"", "größe"})}, characters), "[0,5]");
  EXPECT_EQ(printed("Substr", {text("hansa"), ints({3}, {1, -2, 5}), ints({3}, {2, 9, 1})}),
            R"(["an","sa",""])");
  EXPECT_EQ(run_op("Substr", {text("größe"), ints({}, {-3}), ints({}, {2})}, characters)
                .item<std::string>(),
            "öß");
  EXPECT_THAT(message_of<ExecutionError>([] {
                run_op("Substr", {text("ab"), ints({}, {3}), ints({}, {1})});
              }),
              HasSubstr("position 3 is out of range"));
}

TEST(Strings, ChangeCaseAndAreStripped) {
  EXPECT_EQ(run_op("StringLower", {text("AbÄ")}).item<std::string>(), "abÄ");
  EXPECT_EQ(run_op("StringUpper", {text("az{")}, {{"encoding", "utf-8"}}).item<std::string>(),
            "AZ{");
  EXPECT_THROW(run_op("StringLower", {text("Ä")}, {{"encoding", "utf-8"}}), ExecutionError);
  EXPECT_EQ(printed("StringStrip", {texts({"\t a b\n", "  "})}), R"(["a b",""])");
}

TEST(Strings, AreJoined) {
  const Tensor square = texts({"a", "b", "c", "d"}).reshaped({2, 2});
  EXPECT_EQ(printed("StringJoin", {texts({"a", "b"}), text("z")}, {{"separator", "-"}}),
            R"(["a-z","b-z"])");
  EXPECT_EQ(
      printed("ReduceJoin", {square, ints({}, {0})}, {{"separator", "."}, {"keep_dims", true}}),
      R"([["a.c","b.d"]])");
  EXPECT_EQ(printed("ReduceJoin", {square, ints({2}, {0, 1})}), R"("acbd")");
  EXPECT_EQ(printed("ReduceJoin", {texts({}), ints({}, {0})}), R"("")");
}

TEST(Strings, SplitIntoSparseRows) {
  EXPECT_EQ(printed("StringSplitV2", {texts({" a  b ", "", "c"}), text("")}),
            R"([[0,0],[0,1],[2,0]] ["a","b","c"] [3,2])");
  EXPECT_EQ(printed("StringSplitV2", {texts({"<>a<>b"}), text("<>")}, {{"maxsplit", 1}}),
            R"([[0,0],[0,1]] ["","a<>b"] [1,2])");
  EXPECT_EQ(printed("StringSplit", {texts({"a,;b"}), text(",;")}),
            R"([[0,0],[0,1]] ["a","b"] [1,2])");
}

TEST(Strings, DecodeAndEncodeUtf8) {
  const Attrs utf8 = {{"input_encoding", "UTF-8"}};
  EXPECT_EQ(printed("UnicodeDecodeWithOffsets", {texts({"aé€😀", "\xe2\x82z"})}, utf8),
            "[0,4,6] [97,233,8364,128512,65533,122] [0,1,3,6,0,2]");
  EXPECT_THROW(
      run_op("UnicodeDecode", {text("\xff")}, {{"input_encoding", "UTF-8"}, {"errors", "strict"}}),
      ExecutionError);
  const Attrs out = {{"output_encoding", "UTF-8"}};
  EXPECT_TRUE(close(run_op("UnicodeEncode",
                           {ints({5}, {97, 233, 8364, 128512, 0xd800}), ints({3}, {0, 4, 5})}, out),
                    texts({"aé€😀", "\uFFFD"})));
  EXPECT_THROW(run_op("UnicodeEncode", {ints({1}, {97}), ints({2}, {0, 2})}, out), ExecutionError);
}

TEST(Strings, MatchAndReplacePatterns) {
  EXPECT_EQ(printed("StaticRegexFullMatch", {texts({"ab1", "ab"})}, {{"pattern", "[a-z]+"}}),
            "[false,true]");
  EXPECT_EQ(printed("RegexReplace", {texts({"a1b22"}), text(R"((\d+))"), text(R"(<\1>)")}),
            R"(["a<1>b<22>"])");
  EXPECT_THAT(message_of<ExecutionError>([] {
                run_op("RegexFullMatch", {text("a"), text("(")});
              }),
              HasSubstr("is not valid"));
}

TEST(Strings, ConvertToAndFromNumbers) {
  EXPECT_EQ(printed("AsString", {floats({2}, {1.5F, -2})}), R"(["1.500000","-2.000000"])");
  EXPECT_EQ(printed("AsString", {ints({2}, {7, -7})}, {{"width", 3}, {"fill", "0"}}),
            R"(["007","-07"])");
  EXPECT_EQ(printed("StringToNumber", {texts({" 1.5 ", "-2e1", "1e99"})}), "[1.5,-20,inf]");
  EXPECT_THAT(message_of<ExecutionError>([] {
                run_op("StringToNumber", {text("1.5")}, {{"out_type", DType::kInt32}});
              }),
              HasSubstr(R"("1.5" is not a number of type int32)"));
  EXPECT_EQ(printed("DecodeRaw", {texts({"\x01\x02"})},
                    {{"out_type", DType::kUInt16}, {"little_endian", false}}),
            "[[258]]");
  EXPECT_THROW(run_op("DecodeRaw", {texts({"ab", "c"})}, {{"out_type", DType::kUInt8}}),
               ExecutionError);
}

// The buckets are those of the examples in TensorFlow's documentation.
TEST(Hashes, GiveTensorFlowsBuckets) {
  EXPECT_EQ(printed("StringToHashBucketFast", {texts({"Hello", "TensorFlow", "2.x"})},
                    {{"num_buckets", 3}}),
            "[0,2,2]");
  EXPECT_EQ(
      printed("StringToHashBucket", {texts({"Hello", "TensorFlow", "2.x"})}, {{"num_buckets", 3}}),
      "[2,0,1]");
  EXPECT_EQ(printed("StringToHashBucketStrong", {texts({"Hello", "TF"})},
                    {{"num_buckets", 3}, {"key", std::vector<int64_t>{1, 2}}}),
            "[2,0]");
  const Tensor of_bytes =
      run_op("Fingerprint", {Tensor::of<uint8_t>({1, 2}, {'a', 'b'}), text("farmhash64")});
  EXPECT_TRUE(close(run_op("Fingerprint", {texts({"ab"}), text("farmhash64")}), of_bytes));
}

/// Runs ops on a table from strings to integers, one after another, and prints their outputs.
std::string on_table(std::string_view kind,
                     const std::vector<std::pair<std::string, std::vector<Tensor>>>& steps) {
  const auto build = [&] {
    const GraphBuilder graph(builtin_ops());
    const Symbol table =
        graph.apply(kind, {}, {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt32}});
    std::vector<Symbol> outputs;
    std::string last = table.endpoint().node;
    for (const auto& [op, constants] : steps) {
      std::vector<Symbol> inputs = {table};
      for (const Tensor& constant : constants) inputs.push_back(graph.constant(constant));
      const BuiltNode& node =
          graph.add(op, inputs, {{"Tkeys", DType::kString}, {"Tvalues", DType::kInt32}},
                    {.control_inputs = {last}});
      for (int index = 0; index < std::ssize(node.outputs); ++index)
        outputs.push_back(graph.output(node, index));
      last = node.def.name;
    }
    Subgraph subgraph{.graph = graph.build(), .targets = {last}};
    for (const Symbol& output : outputs) subgraph.outputs.push_back(output.endpoint());
    return subgraph;
  };
  std::string result = join(run_subgraph(build(), {}), " ");
  EXPECT_EQ(join(run_subgraph(build(), {}, false), " "), result);
  return result;
}

TEST(Tables, AStaticOneIsFilledOnce) {
  const std::pair<std::string, std::vector<Tensor>> fill = {"LookupTableImportV2",
                                                            {texts({"a", "b"}), ints({2}, {1, 2})}};
  const std::pair<std::string, std::vector<Tensor>> find = {"LookupTableFindV2",
                                                            {texts({"b", "z"}), ints({}, {-1})}};
  EXPECT_EQ(on_table("HashTableV2", {fill, fill, find, {"LookupTableSizeV2", {}}}), "[2,-1] 2");
  EXPECT_THAT(message_of<ExecutionError>([&] { on_table("HashTableV2", {find}); }),
              HasSubstr("not been initialized"));
  EXPECT_THAT(
      message_of<ExecutionError>([&] {
        on_table("HashTableV2", {fill, {"InitializeTableV2", {texts({"a"}), ints({1}, {5})}}});
      }),
      HasSubstr(R"(the key "a" is given the new value 5)"));
}

TEST(Tables, AMutableOneChanges) {
  EXPECT_EQ(
      on_table("MutableHashTableV2",
               {{"LookupTableInsertV2", {texts({"b", "a", "c", "b"}), ints({4}, {1, 2, 3, 4})}},
                {"LookupTableRemoveV2", {texts({"c", "z"})}},
                {"LookupTableFindV2", {texts({"c", "b"}), ints({2}, {8, 9})}},
                {"LookupTableExportV2", {}}}),
      R"([8,4] ["a","b"] [2,4])");
  EXPECT_THAT(message_of<ExecutionError>([] {
                on_table("MutableHashTableV2", {{"LookupTableRemoveV2", {ints({}, {1})}}});
              }),
              HasSubstr("keys are str, got int32"));
}

}  // namespace
}  // namespace hansa::test
