// Several inputs, labels with axes or fields, and weights, from the columns of a file.
#include <set>
#include <sstream>

#include "hansa/data/summary.h"
#include "hansa/types/type_parser.h"
#include "tests/data/sources.h"

namespace hansa::data {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class StructuredTest : public SourceTest {
 protected:
  StructuredTest() {
    write("visits.csv",
          "who,age,town,ids_0,ids_1,ids_2,flu,cold,days,died,share\n"
          "a,30,Oslo,7,8,9,yes,0,1.5,1,2\n"
          "b,50,Rome,1,2,3,no,1,4,0,0.5\n"
          "a,40,Rome,4,5,16777217,1,1,2.5,0,0\n");
  }

  static std::string csv(const std::string& keys, const std::string& file = "visits.csv") {
    return fmt::format("format='csv', path='{}', client_column='who', test_fraction=0, {}", file,
                       keys);
  }
  static DataRequest for_model(const std::string& batch) {
    return {.regression = true, .model_batch = parse_type(batch)};
  }
  static std::string type_of(const Federation& data) { return to_string(data.train->batch_type()); }

  const std::string everything_ =
      "inputs={ids='ids', person=['age','town']}, label_column={time='days', event='died'}, "
      "weight_column='share'";
  const DataRequest survival_ = for_model(
      "<x=<person=float32[?,3],ids=int64[?,3]>,y=<time=float32[?],event=bool[?]>,w=float32[?]>");
};

TEST_F(StructuredTest, GroupsOfColumnsGetTheModelsDtypes) {
  const Federation data = read(csv(everything_), survival_);
  EXPECT_EQ(
      type_of(data),
      "<x=<ids=int64[?,3],person=float32[?,3]>,y=<event=bool[?],time=float32[?]>,w=float32[?]>");
  // A float32 could not hold the last id.
  EXPECT_EQ(contents_of(data.train).at("a"),
            "[[7,8,9],[4,5,16777217]] [[30,1,0],[40,0,1]] [true,false] [1.5,2.5] [2,0]");
}

TEST_F(StructuredTest, TheKeptEncodingIsTodays) {
  const Encoding encoding = read(csv(everything_), survival_).encoding;
  const std::string stored = test::read_file(HANSA_DATA_TESTS "/encoding_v2_structured.json");
  EXPECT_EQ(parse_encoding(stored), encoding);
  EXPECT_EQ(to_json(encoding), stored);
}

TEST_F(StructuredTest, AnEncodingWhoseInputsAreNotItsFeaturesIsRefused) {
  const Encoding sound = read(csv(everything_), survival_).encoding;
  for (const char* type : {"<a=int64[?,2],b=float32[?,4]>", "<a=int64[?,3],b=int8[?,3]>"}) {
    Encoding damaged = sound;
    damaged.inputs->type = parse_type(type);
    EXPECT_THAT(test::message_of([&] { parse_encoding(to_json(damaged)); }),
                HasSubstr("do not make"));
  }
  Encoding damaged = sound;
  damaged.inputs->columns[1].emplace_back("more");
  EXPECT_THAT(test::message_of([&] { parse_encoding(to_json(damaged)); }), HasSubstr("damaged"));
}

TEST_F(StructuredTest, ColumnsWithTheModelsNamesNeedNoKeys) {
  const Federation data =
      read(csv("missing='error'"),
           for_model("<x=<ids=int32[?,3],age=float32[?,1]>,y=<days=float32[?],died=int8[?]>>"));
  EXPECT_EQ(contents_of(data.train).at("b"), "[[1,2,3]] [[50]] [4] [0]");
  EXPECT_THAT(refusal(csv("label_column='flu'"),
                      for_model("<x=<ids=int32[?,3],image=float32[?,1]>,y=float32[?]>")),
              AllOf(HasSubstr("`inputs`"), HasSubstr("no column 'image'")));
}

TEST_F(StructuredTest, ATableOfColumnsIsNeverMatchedByPlace) {
  const DataRequest pair = for_model("<<float32[?,1],float32[?,1]>,float32[?]>");
  EXPECT_THAT(refusal(csv("inputs={z='age', a='days'}, label_column='died'"), pair),
              HasSubstr("give a list, in that order"));
  EXPECT_EQ(
      contents_of(read(csv("inputs=['days','age'], label_column='died'"), pair).train).at("b"),
      "[[4]] [[50]] [0]");
}

TEST_F(StructuredTest, SeveralLabelColumnsAreOneTensor) {
  const Federation data =
      read(csv("features=['age'], label_column=['flu','cold']"), {.regression = true});
  EXPECT_EQ(type_of(data), "<x=float32[?,1],y=float32[?,2]>");
  EXPECT_EQ(contents_of(data.train).at("a"), "[[30],[40]] [[1,0],[1,1]]");
  std::ostringstream summary;
  write_summary(data, summary);
  EXPECT_THAT(summary.str(), HasSubstr("targets     flu, cold"));
}

TEST_F(StructuredTest, TokenLabelsAreNumbersOrNames) {
  write("tags.csv", "who,v,y_0,y_1\na,1,noun,verb\na,2,verb,-1\n");
  const std::string keys = "classes=['verb','noun']";
  const Federation data = read(csv(keys, "tags.csv"), {.model_classes = 2});
  EXPECT_EQ(type_of(data), "<x=float32[?,1],y=int32[?,2]>");
  EXPECT_EQ(contents_of(data.train).at("a"), "[[1],[2]] [[1,0],[0,-1]]");
  EXPECT_EQ(count_labels(data.train->load(0)), (LabelCounts{{0, 2}, {1, 1}}));

  write("tags.csv", "who,v,y_0,y_1\na,1,0,1\na,2,1,255\n");
  EXPECT_THAT(refusal(csv(keys, "tags.csv"), {.model_classes = 2}),
              AllOf(HasSubstr("line 3"), HasSubstr("255"), HasSubstr("has 2 classes")));
  std::ostringstream summary;
  write_summary(read(csv(keys, "tags.csv"), {.model_classes = 2, .ignored_label = 255}), summary);
  EXPECT_THAT(summary.str(), HasSubstr("labels      verb: 1, noun: 2\n"));
}

TEST_F(StructuredTest, AValueThatTheDtypeWouldChangeIsRefusedWithItsPlace) {
  const DataRequest bytes = for_model("<x=<ids=uint8[?,3],age=float32[?,1]>,y=float32[?]>");
  EXPECT_THAT(refusal(csv("label_column='died'"), bytes),
              AllOf(HasSubstr("line 4"), HasSubstr("uint8 can hold, got 16777217")));
  DataRequest secret = bytes;
  secret.is_private = true;
  EXPECT_THAT(refusal(csv("label_column='died'"), secret),
              AllOf(HasSubstr("line 4"), Not(HasSubstr("16777217"))));
  EXPECT_THAT(refusal(csv("features=['age'], label_column=['died','days']"),
                      for_model("<x=float32[?,1],y=int32[?,2]>")),
              AllOf(HasSubstr("(days)"), HasSubstr("a whole number")));
}

TEST_F(StructuredTest, WeightsAreNoFeatureAndMayBeAbsentFromNewData) {
  write("w.csv", "who,v,w,label\na,1,2,0\na,3,0.5,1\n");
  const program::DataSettings weighted = settings(csv("weight_column='w'", "w.csv"));
  const Federation data = weighted.read({});
  EXPECT_EQ(contents_of(data.train).at("a"), "[[1],[3]] [0,1] [2,0.5]");
  write("w.csv", "v,label\n5,1\n");
  EXPECT_EQ(content_of(all_examples(read_new_examples(weighted.source, data.encoding, true).table)),
            "[[5]] [1] [1]");

  write("w.csv", "who,v,label\na,5,1\n");
  EXPECT_THAT(refusal(csv("weight_column='w'", "w.csv")),
              HasSubstr("`weight_column`: there is no column"));
  for (const auto& [cell, problem] :
       {std::pair{"-1", "negative"}, {"", "missing"}, {"1e60", "finite"}}) {
    write("w.csv", fmt::format("who,v,w,label\na,1,1,0\na,3,{},1\n", cell));
    EXPECT_THAT(refusal(csv("weight_column='w'", "w.csv")),
                AllOf(HasSubstr("line 3"), HasSubstr(problem)));
  }
  EXPECT_THAT(
      refusal(csv("weight_column='w'", "w.csv"), for_model("<x=float32[?,1],y=float32[?]>")),
      HasSubstr("the model takes only"));
  EXPECT_THAT(refusal(csv("weight_column='w', features=['v','w']", "w.csv")),
              HasSubstr("is the weight"));
}

TEST_F(StructuredTest, AGapInAnyFieldDropsTheExample) {
  write("gaps.csv", "who,v,a,b,w\np,1,1,1,1\np,2,,1,1\np,3,1,NA,1\np,4,1,1,\np,,1,1,1\n");
  const std::string keys = "label_column=['a','b'], weight_column='w'";
  EXPECT_EQ(
      contents_of(read(csv(keys + ", missing='drop'", "gaps.csv"), {.regression = true}).train)
          .at("p"),
      "[[1]] [[1,1]] [1]");
  EXPECT_THAT(refusal(csv(keys + ", missing='zero'", "gaps.csv"), {.regression = true}),
              AllOf(HasSubstr("line 3"), HasSubstr("missing")));
}

TEST_F(StructuredTest, OnlyFloatingInputsAreStandardized) {
  const Federation data = read(csv("label_column='died', standardize=true"),
                               for_model("<x=<ids=int32[?,3],age=float32[?,1]>,y=float32[?]>"));
  EXPECT_THAT(contents_of(data.train).at("b"), testing::StartsWith("[[1,2,3]] [[1.2247"));
}

TEST_F(StructuredTest, AGivenEncodingReadsTheSameExamples) {
  const Federation data = read(csv(everything_), survival_);
  DataRequest again = survival_;
  again.encoding = data.encoding;
  for (const std::string& keys : {everything_, std::string("missing='error'")})
    EXPECT_EQ(contents_of(read(csv(keys), again).train), contents_of(data.train));
  EXPECT_THAT(refusal(csv("label_column={time='died', event='days'}"), again),
              HasSubstr("`label_column` does not agree"));
}

TEST_F(StructuredTest, APartitionByLabelNeedsOneLabel) {
  const auto dealt = [](const char* kind) {
    return fmt::format(
        "format='csv', path='visits.csv', features=['age'], label_column=['flu','cold'], "
        "partition={{kind='{}', clients=2}}",
        kind);
  };
  EXPECT_EQ(read(dealt("iid")).train->size(), 2);
  for (const char* kind : {"shards", "dirichlet"})
    EXPECT_THAT(refusal(dealt(kind)), HasSubstr("deals by one label for each example"));
}

TEST_F(StructuredTest, TheDatasOwnSeedFixesItsSplit) {
  const std::string keys =
      "format='csv', path='visits.csv', features=['age'], label_column='died', test_fraction=0, "
      "partition={kind='iid', clients=3}";
  std::set<Contents> free;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    free.insert(contents_of(read(keys, {.seed = seed}).train));
    EXPECT_EQ(contents_of(read(keys + ", seed=3", {.seed = seed}).train),
              contents_of(read(keys, {.seed = 3}).train));
  }
  EXPECT_GT(free.size(), 1);
}

TEST(AugmentingStructures, MovesTheImagesInEitherLayout) {
  std::vector<float> last(5 * 6 * 3);
  std::vector<float> first(last.size());
  for (size_t at = 0; at < last.size(); ++at) last[at] = first[at % 3 * 30 + at / 3] = 1.0F + at;
  const auto augmented = [](const Tensor& images, uint64_t key) {
    const Tensor other = Tensor::full(DType::kFloat32, {1, 2}, 7);
    const auto table = std::make_shared<const Table>(
        std::vector<Column>{{"x.a", other}, {"x.b", images}, {"y", other}},
        parse_type("<x=<a=float32,b=float32>,y=float32>"));
    const auto batch = read_all(*make_batches(all_examples(table),
                                              {.shuffle_key = key, .augmentation = {2, true}}))
                           .at(0);
    EXPECT_TRUE(identical(batch[0], other));
    return batch[1].to_vector<float>();
  };
  for (uint64_t key = 1; key < 5; ++key) {
    const std::vector<float> expected = augmented(Tensor::of<float>({1, 5, 6, 3}, last), key);
    const std::vector<float> got = augmented(Tensor::of<float>({1, 3, 5, 6}, first), key);
    EXPECT_NE(expected, last);
    for (size_t at = 0; at < last.size(); ++at) ASSERT_EQ(got[at % 3 * 30 + at / 3], expected[at]);
  }
}

TEST(AugmentingStructures, RefusesToLeaveAMaskBehind) {
  EXPECT_THAT(test::message_of([] {
                check_batching({.augmentation = {.flip = true}},
                               parse_type("<x=float32[?,8,8,1],y=int32[?,8,8]>"));
              }),
              HasSubstr("would leave y, which is int32[?,8,8], out of step"));
}

}  // namespace
}  // namespace hansa::data
