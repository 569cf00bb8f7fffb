#include "hansa/data/limits.h"
#include "tests/data/sources.h"

namespace hansa::data {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

constexpr const char* kKeys =
    "format='csv', path='a.csv', label_column='kind', client_column='site', test_fraction=0";
constexpr const char* kClean =
    "site,size,colour,kind\nb,1.5,red,oak\na,1200.25,blue,elm\nb,-3,blue,elm\n";
const Contents kCleanContents = {{"a", "[[1200.25,1,0]] [0]"}, {"b", "[[1.5,0,1],[-3,1,0]] [1,0]"}};

class CsvTest : public SourceTest {
 protected:
  Contents contents(std::string_view csv, const std::string& more = "") const {
    write("a.csv", csv);
    return contents_of(read(kKeys + more).train);
  }
  std::string refusal_of(std::string_view csv, const std::string& more = "") const {
    write("a.csv", csv);
    return refusal(kKeys + more);
  }
};

TEST_F(CsvTest, EncodesCategoriesAndLabelsInSortedOrder) {
  EXPECT_EQ(contents(kClean), kCleanContents);
  EXPECT_THAT(read(kKeys).classes, ElementsAre("elm", "oak"));
  EXPECT_EQ(contents(kClean, ", features=['colour'], classes=['oak','ash','elm']").at("b"),
            "[[0,1],[1,0]] [0,2]");
}

TEST_F(CsvTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* csv : {
           "\xEF\xBB\xBFsite,size,colour,kind\r\nb,1.5,red,oak\r\na,1200.25,blue,elm\r\nb,-3,blue,"
           "elm",
           "site,size,colour,kind\rb,1.5,red,oak\ra,1200.25,blue,elm\rb,-3,blue,elm\r",
           "site;size;colour;kind\nb;1,5;red;oak\na;1.200,25;blue;elm\nb;-3;blue;elm\n",
           "site\tsize\tcolour\tkind\nb\t1,5\tred\toak\na\t1 "
           "200,25\tblue\telm\nb\t\u22123\tblue\telm\n",
           "\"site\",size,colour,kind\nb,\"1,5\",\"red\",oak\na,\"1200,25\",blue,elm\nb,-3,blue,"
           "elm\n",
           " Site , SIZE,colour,\" Kind \"\n b , 1.5 "
           ",red,oak\na,\"1,200.25\",blue,elm\nb,-3e0,blue,elm\n",
           "\nsite,size,colour,kind\n\nb,+1.5,red,oak\n,,,\na,1200.25,blue,elm\n "
           "\nb,-3,blue,elm\n,,,\n",
           "Trees \"2024\", by site, kind and size\n\nsite;size;colour;kind\nb;1.5;red;oak\n"
           "a;1200.25;blue;elm\nb;-3;blue;elm\n",
           "kind,tree,,\nsite,size,colour,kind,\nb,1.5,red,oak,\na,1200.25,blue,elm,\nb,-3,blue,"
           "elm\n",
           ",site,size,colour,kind\n0,b,1.5,red,oak\n1,a,1200.25,blue,elm\n2,b,-3,blue,elm\n",
       }) {
    EXPECT_EQ(contents(csv), kCleanContents) << csv;
  }
  test::write_gzip_file(folder_ / "a.csv", kClean);
  EXPECT_EQ(contents_of(read(kKeys).train), kCleanContents);
}

TEST_F(CsvTest, IdsStayText) {
  EXPECT_THAT(contents("site,v,kind\n007,1,a\n7,1,a\nO'Brien,1,a\n=1+1,1,a\n<script>,1,a\nNA,1,a\n"
                       "\"x,\"\"y\"\"\nz\",1,a\n"),
              ElementsAre(Key("007"), Key("7"), Key("<script>"), Key("=1+1"), Key("NA"),
                          Key("O'Brien"), Key("x,\"y\"\nz")));
}

TEST_F(CsvTest, NamesTheLineAndTheColumnOfAFault) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"a,1,x\n\"b\nc\",2,x\n\nb,1O,y\n", "line 6, column 2 (v): \"1O\"", "not a number"},
      {"a,one,x\nb,2,y\n", "line 2, column 2 (v): \"one\"", "line 3"},
      {"a,1,x\nb,inf,y\n", "line 3, column 2", "not a number"},
      {"a,1,x\nb,1e39,y\n", "line 3, column 2", "float32"},
      {"a,1,x\nb,,y\n", "line 3, column 2 (v)", "`missing`"},
      {"a,1,x\nb,2,NA\n", "line 3, column 3 (kind)", "label is missing"},
      {"a,1,x\n,2,y\n", "line 3, column 1 (site)", "id is missing"},
      {"a,1,x\nb,2,5,y\n", "line 3, column 4", "expected 3 cells"},
      {"a,1,x\nb,2\n", "line 3, column 3", "expected 3 cells"},
      {"a,1,x\nb,\"2,y\nc,3,z\n", "line 3, column 2", "never closed"},
      {"a,1,x\nb,\"2\"3,y\n", "line 3, column 2", "out of place"},
      {"a,1,x\nZo\xEB,2,y\n", "line 3, column 3", "not UTF-8"},
      {"a,\"1,234\",x\nb,2,y\n", "line 2, column 2 (v): \"1,234\"", "ambiguous"},
      {"a,\"1,5\",x\nb,2.5,y\n", "line 2, column 2", "line 3, column 2"},
      {"a,12%,x\nb,$5,y\n", "line 2, column 2", "has a unit"},
      {"a,2024-01-02,x\n", "line 2, column 2", "is a date"},
      {"a,1,2\nb,1,3\nTotal,2,5\n", "line 4", "a total"},
      {"a,red,x\nb,Red.,y\n", "line 2, column 2", "line 3, column 2"},
      {"a,1,caf\u00E9\nb,2,cafe\u0301\n", "line 2, column 3", "another spelling"},
      {"a,1,0.5\nb,2,1\n", "line 2, column 3", "mean_squared_error"},
  };
  for (const auto& [rows, place, cause] : cases) {
    EXPECT_THAT(refusal_of(std::string("site,v,kind\n") + rows),
                AllOf(HasSubstr("a.csv"), HasSubstr(place), HasSubstr(cause)));
  }
}

TEST_F(CsvTest, RefusesHeadersThatWouldBeMisread) {
  EXPECT_THAT(refusal_of(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of("site,v,kind\n"), HasSubstr("no examples"));
  EXPECT_THAT(refusal_of("1,2,3\n4,5,6\n"), HasSubstr("expected a header"));
  EXPECT_THAT(refusal_of("site,v,knd\na,1,x\n"), HasSubstr("did you mean 'knd'?"));
  EXPECT_THAT(refusal_of("site,v,v,kind\na,1,2,x\n"), HasSubstr("column 2 and column 3"));
  EXPECT_THAT(refusal_of("site,,v,kind\na,1,2,x\n"), HasSubstr("line 2, column 2"));
  const char* late = "b,2,y\nsite,v,kind\na,1,x\n";
  EXPECT_THAT(refusal_of(late), HasSubstr("line 1: this looks like an example"));
  EXPECT_EQ(contents(late, ", header_line=2"), (Contents{{"a", "[[1]] [0]"}}));
}

TEST_F(CsvTest, KeysSettleWhatIsAmbiguous) {
  const char* csv = "site;v;kind\na;1.250;x\n";
  EXPECT_THAT(refusal_of(csv), HasSubstr("`decimal`"));
  EXPECT_EQ(contents(csv, ", decimal='.'").at("a"), "[[1.25]] [0]");
  EXPECT_EQ(contents(csv, ", decimal=','").at("a"), "[[1250]] [0]");
  EXPECT_EQ(contents("site:v:kind\na:01:x\na:1:x\n", ", delimiter=':', categorical=['v']").at("a"),
            "[[1,0],[0,1]] [0,0]");
  EXPECT_THAT(contents("site,v,kind\nZo\xEB,2,y\n", ", encoding='windows-1252'"),
              ElementsAre(Key("Zo\u00EB")));
  EXPECT_EQ(contents("site,v,kind\na,mW,a\na,MW,A\n", ", categorical=['v']").at("a"),
            "[[0,1],[1,0]] [1,0]");
  EXPECT_EQ(contents("site,age,kind\na,18-25,x\na,65+,x\n").at("a"), "[[1,0],[0,1]] [0,0]");
}

TEST_F(CsvTest, NumberedLabelsKeepTheirNumbers) {
  write("a.csv", "site;v;kind\na;0,5;10\na;1;2,0\n");
  EXPECT_EQ(contents_of(read(kKeys).train).at("a"), "[[0.5],[1]] [10,2]");
  EXPECT_EQ(read(kKeys, {.model_classes = 12}).classes.size(), 12U);
  EXPECT_THAT(refusal(kKeys, {.model_classes = 10}),
              HasSubstr("a.csv: line 2, column 3 (kind): the label 10 is out of range"));
  write("a.csv", "site,v,kind\na,0,1\na,1,-1\n");
  EXPECT_THAT(read(kKeys).classes, ElementsAre("-1", "1"));
  EXPECT_THAT(refusal(kKeys, {.model_classes = 1}), HasSubstr("give it 2 units"));
}

TEST_F(CsvTest, Regression) {
  write("a.csv", "site;v;kind\na;1;2,5\na;2;-1\n");
  for (const std::optional<bool> regression : {std::optional(true), std::optional<bool>()}) {
    const Federation data = read(kKeys, {.regression = regression});
    EXPECT_EQ(to_string(data.train->batch_type()), "<x=float32[?,1],y=float32[?]>");
    EXPECT_EQ(contents_of(data.train).at("a"), "[[1],[2]] [2.5,-1]");
    EXPECT_TRUE(data.classes.empty());
  }
  write("a.csv", kClean);
  EXPECT_THAT(refusal(kKeys, {.regression = true}), HasSubstr("line 2, column 4 (kind)"));
}

TEST_F(CsvTest, AFolderHasAFilePerClientWhichIsReadOnEachLoad) {
  write("sites/007.csv", "v,colour,label\n,red,y\n");
  write("sites/O'Brien.CSV", "Label;Colour;V\nx;blue;1,5\n");
  write("sites/empty.csv", "v,colour,label\n");
  write("sites/late.csv", "v;colour;label\n1,250;red;x\n");
  write("sites/._007.csv", "junk");
  const std::string keys = "format='csv', path='sites', test_fraction=0, missing='zero'";
  const Federation data = read(keys);
  EXPECT_EQ(contents_of(data.train), (Contents{{"007", "[[0,0,1]] [1]"},
                                               {"O'Brien", "[[1.5,1,0]] [0]"},
                                               {"empty", ""},
                                               {"late", "[[1.25,0,1]] [0]"}}));
  EXPECT_EQ(contents_of(read(keys + ", partition={kind='iid', clients=3}").train).size(), 3U);
  write("sites/late.csv", "v,colour,label\n9,red,x\n");
  EXPECT_EQ(contents_of(data.train).at("late"), "[[9,0,1]] [0]");
  write("sites/late.csv", "v,colour,label\nnine,red,x\n");
  EXPECT_THAT(refusal(keys), HasSubstr("late.csv: line 2, column 1 (v)"));
  write("sites/late.csv", "v,colour,extra,label\n9,red,1,x\n");
  EXPECT_THAT(refusal(keys), HasSubstr("column 3 (extra) is not in the folder's first file"));
}

TEST_F(CsvTest, RefusesInputPastTheLimits) {
  write("a.csv", "site,v,kind\na,\"" + std::string(2 * limits::kCellBytes, 'x'));
  EXPECT_THAT(refusal<LimitError>(kKeys), HasSubstr("line 2, column 2"));
  write("a.csv", "site,kind" + std::string(2 * limits::kColumns, ','));
  EXPECT_THAT(refusal<LimitError>(kKeys), HasSubstr("columns"));
  test::write_gzip_file(folder_ / "a.csv", std::string(1 << 22, '\n'));
  const std::string member = test::read_file(folder_ / "a.csv");
  std::string bomb;
  for (int copies = 0; copies < 1000; ++copies) bomb += member;
  write("a.csv", bomb);
  EXPECT_THAT(refusal<LimitError>(kKeys), HasSubstr("would unpack to"));
  std::string csv = "site,name,kind\n";
  for (int64_t row = 0; row <= limits::kCategories; ++row) csv += fmt::format("a,n{},x\n", row);
  write("a.csv", csv);
  EXPECT_THAT(refusal<LimitError>(kKeys), HasSubstr("categories"));
}

}  // namespace
}  // namespace hansa::data
