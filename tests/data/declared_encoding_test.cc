// Encodings that are declared or given, and what private clients need of them.
#include "tests/data/sources.h"

namespace hansa::data {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class DeclaredTest : public SourceTest {
 protected:
  DeclaredTest() {
    const std::string rows = "who,v,home town,label\nann,1,Oslo,0\nann,3,Rome,1\nbob,5,Rome,1\n";
    write("plain.csv", rows + "cy,7,Oslo,0\n");
    write("town.csv", rows + "cy,7,Secretville,0\n");
    write("label.csv", rows + "cy,7,Oslo,secret\n");
    write("number.csv", rows + "cy,7,Oslo,31337\n");
    write("public.csv", "who,v,home town,label\np,2,Rome,0\nq,6,Oslo,1\n");
  }

  static std::string csv(const std::string& path, const std::string& more = "") {
    return fmt::format("format='csv', path='{}', client_column='who'{}", path, more);
  }

  /// The users each have one example, `x` and `y`, in JSON.
  void write_leaf(const std::string& path, const std::map<std::string, std::string>& users) const {
    std::vector<std::string> ids;
    std::vector<std::string> data;
    for (const auto& [id, example] : users) {
      ids.push_back(fmt::format("{:?}", id));
      data.push_back(fmt::format("{:?}: {{{}}}", id, example));
    }
    write(path, fmt::format(R"({{"users": [{}], "user_data": {{{}}}}})", join(ids), join(data)));
  }

  const std::string kTowns = ", categories={'home town'=['Rome', 'Oslo']}";
  const DataRequest kPrivate = {.model_classes = 2, .is_private = true};
};

TEST_F(DeclaredTest, CategoriesKeepTheirOrderInAnyRun) {
  const std::string keys =
      ", test_fraction=0, categories={'Home Town'=['Rome', 'Bern', 'Oslo'], v=[7, 5, 3, 1]}";
  EXPECT_EQ(contents_of(read(csv("plain.csv", keys)).train)["cy"], "[[1,0,0,0,0,0,1]] [0]");
  EXPECT_THAT(refusal(csv("town.csv", kTowns)),
              AllOf(HasSubstr("line 5"), HasSubstr("`categories`")));
  EXPECT_THAT(refusal(csv("plain.csv", ", categories={label=[0, 1]}")), HasSubstr("not a feature"));
  EXPECT_THAT(refusal(csv("plain.csv", ", categories={v=[]}")), HasSubstr("data.categories.v"));
  EXPECT_THAT(refusal(csv("plain.csv", ", categories={town=['a']}")),
              HasSubstr("no column 'town'"));
}

TEST_F(DeclaredTest, APrivateRunNamesEveryKeyThatItLacksAndNoCell) {
  const auto lacks_cells =
      AllOf(Not(HasSubstr("ecret")), Not(HasSubstr("Oslo")), Not(HasSubstr("31337")));
  const auto asks_for_towns = HasSubstr("\n  categories.\"home town\" = [");
  EXPECT_THAT(refusal(csv("town.csv"), kPrivate),
              AllOf(asks_for_towns, lacks_cells, Not(HasSubstr("classes"))));
  for (const char* path : {"label.csv", "number.csv"}) {
    EXPECT_THAT(refusal(csv(path), kPrivate),
                AllOf(asks_for_towns, HasSubstr("\n  classes = ["), lacks_cells));
  }
  EXPECT_THAT(refusal(csv("plain.csv", kTowns), {.is_private = true}),
              HasSubstr("or their number"));
  EXPECT_THAT(read(csv("plain.csv", kTowns + ", classes=3"), {.is_private = true}).classes,
              ElementsAre("0", "1", "2"));
  for (const char* key : {", standardize=true", ", missing='median'"})
    EXPECT_THAT(refusal(csv("plain.csv", kTowns + key), kPrivate), HasSubstr("bypass the privacy"));
}

TEST_F(DeclaredTest, APrivateEncodingIsTheSameWhateverAClientHolds) {
  const std::string keys = kTowns + ", classes=[0, 1]";
  const Federation plain = read(csv("plain.csv", keys), kPrivate);
  for (const auto& [path, example] : Contents{{"town.csv", "[[7,0,0]] [0]"}, {"label.csv", ""}}) {
    const Federation other = read(csv(path, keys), kPrivate);
    EXPECT_EQ(to_json(other.encoding), to_json(plain.encoding));
    EXPECT_EQ(other.warnings, plain.warnings);
    Contents expected = contents_of(plain.train);
    expected["cy"] = example;
    EXPECT_EQ(contents_of(other.train), expected);
  }
  EXPECT_THAT(plain.warnings, ElementsAre(HasSubstr("leaves out")));
  EXPECT_THAT(refusal(csv("plain.csv", kTowns + ", classes=['no', 'yes']"), kPrivate),
              HasSubstr("no example fits"));
}

TEST_F(DeclaredTest, AnotherSpellingOfADeclaredValueIsThatValue) {
  write("slips.csv", "who,v,home town,label\na,2.0,OSLO,Yes.\na,1,\uFF32ome,no\na,1,bern,no\n");
  const Federation data = read(csv("slips.csv",
                                   ", classes=['no', 'yes'], categories={v=[1, 2], 'home "
                                   "town'=['Rome', 'Oslo', 'Bern', 'BERN']}"),
                               kPrivate);
  EXPECT_EQ(contents_of(data.train)["a"], "[[0,1,0,1,0,0],[1,0,1,0,0,0],[1,0,0,0,0,0]] [1,0,0]");
}

TEST_F(DeclaredTest, ReadsVersion2OfTheEncoding) {
  const Encoding encoding = read(csv("plain.csv", kTowns), kPrivate).encoding;
  const std::string stored = test::read_file(HANSA_DATA_TESTS "/encoding_v2.json");
  EXPECT_EQ(parse_encoding(stored), encoding);
  EXPECT_EQ(to_json(encoding), stored);
}

TEST_F(DeclaredTest, APreviewCountsWhatIsNotListed) {
  const DataRequest preview = {.is_private = true, .is_preview = true};
  EXPECT_THAT(read(csv("town.csv", kTowns), preview).warnings,
              ElementsAre(AllOf(HasSubstr("does not list: 1"), HasSubstr("Secretville"))));
  EXPECT_THAT(read(csv("label.csv", ", classes=[0]"), preview).warnings,
              ElementsAre(AllOf(HasSubstr("leaves out: 3"), HasSubstr("line 3"))));
}

TEST_F(DeclaredTest, AFaultInAPrivateCellIsGivenOnlyByItsPlace) {
  write("each/a.csv", "v,label\n1.5,0\n");
  write("each/b.csv", "v,label\nsecret,1\n");
  write("date.csv", "who,v,label\na,1999-12-31,0\n");
  const auto hidden = AllOf(HasSubstr("line 2"), HasSubstr("<private>"));
  EXPECT_THAT(refusal("format='csv', path='each', classes=2", kPrivate), hidden);
  EXPECT_THAT(refusal(csv("date.csv"), kPrivate), hidden);
  EXPECT_THAT(refusal(csv("town.csv", kTowns + ", unknown_categories='error'"), kPrivate),
              Not(HasSubstr("Secret")));
  EXPECT_THAT(refusal("format='csv', path='each', classes=2"), HasSubstr("secret"));
}

TEST_F(DeclaredTest, PrivateTextNeedsItsVocabularyAndItsLength) {
  write("play.txt", "A:\nabab\n\nB:\nab#b\n");
  const std::string text = "format='text', path='play.txt', sequence_length=2";
  const DataRequest request = {.model_classes = 3, .is_private = true};
  EXPECT_THAT(refusal(text, request), AllOf(HasSubstr("classes = ["), Not(HasSubstr("shape ="))));
  EXPECT_EQ(contents_of(read(text + R"(, classes=['a', 'b', "\n"])", request).train),
            (Contents{{"A", "[[0,1],[0,1]] [[1,0],[1,2]]"}, {"B", ""}}));

  write_leaf("leaf.json",
             {{"a", R"("x": ["ba"], "y": ["b"])"}, {"b", R"("x": ["abab"], "y": ["a"])"}});
  const std::string leaf = "format='leaf', path='leaf.json', classes=['a', 'b']";
  EXPECT_THAT(refusal(leaf, request), HasSubstr("shape = ["));
  EXPECT_EQ(contents_of(read(leaf + ", shape=[3]", request).train),
            (Contents{{"a", "[[1,0,0]] [1]"}, {"b", ""}}));
}

TEST_F(DeclaredTest, PrivateClientsAreTestedOnlyIfAsked) {
  EXPECT_EQ(read(csv("plain.csv", kTowns), kPrivate).test, nullptr);
  EXPECT_EQ(read(csv("plain.csv", kTowns + ", test_fraction=0.5"), kPrivate).test->id(0), "ann");
  EXPECT_EQ(read(csv("plain.csv", kTowns + ", test_path='public.csv'"), kPrivate).test->size(), 2U);
  const std::string same = csv("plain.csv", kTowns + ", test_path='town.csv'");
  EXPECT_THAT(refusal(same, kPrivate), HasSubstr("public_test = true"));
  EXPECT_EQ(read(same + ", public_test=true", kPrivate).test->size(), 3U);
  const std::string dealt =
      "format='csv', path='plain.csv', test_path='plain.csv', features=['v'], "
      "partition={kind='iid', clients=2}";
  EXPECT_THAT(refusal(dealt, kPrivate), HasSubstr("public_test = true"));

  const std::string example = R"("x": [[1]], "y": [1])";
  const std::string leaf = "format='leaf', path='leaf'";
  write_leaf("leaf/train/all.json", {{"a", example}, {"b", example}});
  write_leaf("leaf/test/all.json", {{"b", example}, {"c", example}});
  const Federation overlapping = read(leaf, kPrivate);
  EXPECT_EQ(overlapping.test, nullptr);
  EXPECT_THAT(overlapping.warnings, ElementsAre(HasSubstr("are not used")));
  EXPECT_NE(read(leaf).test, nullptr);
  write_leaf("leaf/test/all.json", {{"c", example}});
  EXPECT_EQ(read(leaf, kPrivate).test->size(), 1U);
  EXPECT_THAT(read(leaf, kPrivate).warnings, IsEmpty());
}

TEST_F(DeclaredTest, APublicEncodingBringsItsOwnFigures) {
  const std::string scaled = ", standardize=true, missing='mean'";
  const Encoding made = read(csv("public.csv", scaled + ", test_fraction=0")).encoding;
  write("run/encoding.json", to_json(made));
  write("gaps.csv", "label,extra,home town,v,who\n1,x,Secretville,,a\n0,y,Rome,8,a\n");
  for (const std::string& keys :
       {std::string(", public_encoding='run'"), scaled + ", public_encoding='run/encoding.json'"}) {
    const Federation data = read(csv("gaps.csv", keys), kPrivate);
    EXPECT_EQ(data.encoding, made);
    EXPECT_EQ(contents_of(data.train)["a"], "[[0,0,0],[2,0,1]] [1,0]");
  }
  const std::string given = csv("plain.csv", ", public_encoding='run'");
  for (const std::string key : {"features=['v']", "classes=[1, 0]", "missing='drop'", "divide_by=2",
                                "shape=[3, 1]", "categories={'home town'=['Rome']}"}) {
    EXPECT_THAT(refusal(fmt::format("{}, {}", given, key)),
                HasSubstr(key.substr(0, key.find('=')) + "` does not agree"));
  }
  EXPECT_THAT(refusal(given, {.regression = true}), HasSubstr("the same loss"));
  EXPECT_THAT(refusal<FileError>(csv("plain.csv", ", public_encoding='absent'")),
              HasSubstr("data.public_encoding"));
}

TEST_F(DeclaredTest, ARunsOwnEncodingGivesItsExamplesAgain) {
  write("play.txt", "A:\nabcabcabc\n\nB:\ncbacbacba\n");
  write_leaf("leaf.json", {{"a", R"("x": ["ba", "b"], "y": ["b", "c"])"}});
  for (const std::string& keys :
       {csv("label.csv", ", missing='drop'"),
        csv("town.csv", ", categorical=['v'], validation_clients=1"),
        std::string("format='csv', path='town.csv', partition={kind='dirichlet', clients=2}"),
        std::string("format='text', path='play.txt', sequence_length=2"),
        std::string("format='leaf', path='leaf.json'")}) {
    const std::string split = keys + ", test_fraction=0.4";
    const Federation before = read(split, {.seed = 3, .model_classes = 5});
    write("encoding.json", to_json(before.encoding));
    const Federation after = read(split + ", public_encoding='encoding.json'",
                                  {.seed = 3, .model_classes = 5, .is_private = true});
    EXPECT_EQ(after.encoding, before.encoding) << keys;
    EXPECT_EQ(contents_of(after.train), contents_of(before.train)) << keys;
    EXPECT_EQ(contents_of(after.test), contents_of(before.test)) << keys;
    EXPECT_EQ(contents_of(after.validation), contents_of(before.validation)) << keys;
  }
}

}  // namespace
}  // namespace hansa::data
