#include <cmath>
#include <numeric>
#include <set>

#include "tests/data/sources.h"

namespace hansa::data {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

/// The first feature of every example, sorted.
std::vector<float> values_of(const std::vector<ClientDataPtr>& splits) {
  std::vector<float> values;
  for (const ClientDataPtr& clients : splits) {
    for (size_t client = 0; clients && client < clients->size(); ++client) {
      const Examples examples = clients->load(client);
      for (const int64_t row : examples.rows.to_integers()) {
        values.push_back(*(*examples.table)["x"].values.row(row).data<float>());
      }
    }
  }
  std::sort(values.begin(), values.end());
  return values;
}

class FederationTest : public SourceTest {
 protected:
  /// Row `i` has the value `i`. There are five sites, and the labels are sorted.
  FederationTest() : all_(100) {
    std::iota(all_.begin(), all_.end(), 0.0F);
    std::string csv = "v,site,label\n";
    for (int row = 0; row < 100; ++row) csv += fmt::format("{},s{},{}\n", row, row % 5, row / 50);
    write("a.csv", csv);
  }

  Federation read_sites(const std::string& more, const DataRequest& request = {}) const {
    return read(kSites + more, request);
  }

  const std::string kSites = "format='csv', path='a.csv', client_column='site'";
  std::vector<float> all_;
};

TEST_F(FederationTest, EverySplitTogetherHasEachExampleOnce) {
  for (const std::string partition :
       {"kind='column', column='site'", "kind='iid', clients=7", "kind='shards', clients=7",
        "kind='dirichlet', clients=7, alpha=0.1", "kind='quantity_skew', clients=300",
        "kind='labels', clients=7", "kind='dirichlet', clients=7, sizes='equal'",
        "kind='dirichlet', clients=7, sizes='capped', min_examples=1"}) {
    for (const bool regression : {false, true}) {
      const Federation data = read(
          "format='csv', path='a.csv', features=['v'], "
          "validation_clients=2, partition={" +
              partition + "}",
          {.regression = regression});
      EXPECT_EQ(values_of({data.train, data.test, data.validation}), all_) << partition;
      EXPECT_EQ(data.validation->size(), 2U);
      EXPECT_EQ(data.test_has_clients, partition.find("column") != std::string::npos);
    }
  }
}

TEST_F(FederationTest, AFifthOfEachClientIsTestedByDefault) {
  const Federation data = read_sites("");
  ASSERT_EQ(data.test->size(), 5U);
  for (size_t client = 0; client < 5; ++client) EXPECT_EQ(data.test->load(client).rows.size(), 4U);
  EXPECT_EQ(contents_of(read_sites("", {.with_test = false}).train), contents_of(data.train));
  EXPECT_NE(contents_of(read_sites("", {.seed = 1}).train), contents_of(data.train));
  EXPECT_EQ(read_sites(", test_fraction=0").test, nullptr);
  EXPECT_EQ(values_of({read_sites(", test_fraction=0.999").train}).size(), 5U);
}

TEST_F(FederationTest, DealtClientsMayHoldOutTheirOwnShareOfAllExamples) {
  std::string csv = "v,site,label\n";
  for (int row = 100; row < 120; ++row) {
    csv += fmt::format("{},s0,{}\n", row, row % 2);
    all_.push_back(static_cast<float>(row));
  }
  write("b.csv", csv);
  const std::string source = "format='csv', path='a.csv', features=['v'], ";
  const std::string dealt = source + "partition={kind='labels', clients=6, labels_per_client=1}, ";
  const std::string keys =
      dealt + "test_path='b.csv', test_fraction=0.25, test_at_clients=true, merge_test=true";
  const Federation data = read(keys);
  EXPECT_EQ(values_of({data.train, data.test}), all_);
  ASSERT_TRUE(data.test_has_clients);
  ASSERT_EQ(data.test->size(), 6U);
  for (size_t client = 0; client < 6; ++client) {
    const Examples train = data.train->load(client);
    const Examples test = data.test->load(client);
    const auto label = [](const Examples& own) {
      return (*own.table)["y"].values.data<int32_t>()[own.rows.data<int64_t>()[0]];
    };
    EXPECT_EQ(data.test->id(client), data.train->id(client));
    EXPECT_EQ(train.rows.size(), 15U);
    EXPECT_EQ(test.rows.size(), 5U);
    EXPECT_EQ(label(test), label(train));
  }
  EXPECT_EQ(contents_of(read(keys, {.with_test = false}).train), contents_of(data.train));
  EXPECT_THAT(refusal(dealt + "test_at_clients=true"), HasSubstr("and a `test_fraction` above 0"));
  EXPECT_THAT(refusal(dealt + "merge_test=true, test_fraction=0.5"),
              HasSubstr("no test examples of its own"));
  EXPECT_THAT(refusal(source + "partition={kind='dirichlet', clients=2, min_examples=3}"),
              HasSubstr("min_examples: this needs `sizes"));
}

TEST_F(FederationTest, HoldsOutWholeClients) {
  const Federation data = read_sites(", validation_clients=['s3']");
  EXPECT_THAT(contents_of(data.validation), ElementsAre(Key("s3")));
  EXPECT_EQ(values_of({data.validation}).size(), 20U);
  EXPECT_FALSE(contents_of(data.train).contains("s3") || contents_of(data.test).contains("s3"));
  EXPECT_EQ(read_sites(", validation_fraction=0.4").validation->size(), 2U);
  EXPECT_THAT(refusal(kSites + ", validation_clients=5"), HasSubstr("none to train"));
  EXPECT_THAT(refusal(kSites + ", validation_clients=['s9']"), HasSubstr("no client \"s9\""));
}

TEST_F(FederationTest, StatisticsComeFromTheTrainingSplitOnly) {
  const std::string held_out = ", test_fraction=0.5, validation_clients=1";
  const std::vector<float> plain = values_of({read_sites(held_out).train});
  const double size = static_cast<double>(plain.size());
  const double mean = std::accumulate(plain.begin(), plain.end(), 0.0) / size;
  const double square = std::inner_product(plain.begin(), plain.end(), plain.begin(), 0.0) / size;
  ASSERT_GT(std::abs(mean - 49.5), 0.01);
  const Federation data = read_sites(held_out + ", standardize=true");
  const std::vector<float> values = values_of({data.train, data.test, data.validation});
  for (size_t at = 0; at < values.size(); ++at) {
    EXPECT_NEAR(values[at], (all_[at] - mean) / std::sqrt(square - mean * mean), 1e-6);
  }
}

TEST_F(FederationTest, RulesForMissingCells) {
  write("a.csv", "site,v,c,label\na,1,p,x\na,NA,p,x\na,2,,x\na,9,p,x\n");
  write("b.csv", "site,v,c,label\na,,p,x\na,100,p,x\n");
  const auto with = [&](const std::string& rule) {
    const Federation data = read_sites(", test_path='b.csv', missing='" + rule + "'");
    return contents_of(data.train).at("a") + ", " + contents_of(data.test).at("a");
  };
  EXPECT_EQ(with("drop"), "[[1,1],[9,1]] [0,0], [[100,1]] [0]");
  EXPECT_EQ(with("zero"), "[[1,1],[0,1],[2,0],[9,1]] [0,0,0,0], [[0,1],[100,1]] [0,0]");
  EXPECT_EQ(with("mean"), "[[1,1],[4,1],[2,0],[9,1]] [0,0,0,0], [[4,1],[100,1]] [0,0]");
  EXPECT_EQ(with("median"), "[[1,1],[2,1],[2,0],[9,1]] [0,0,0,0], [[2,1],[100,1]] [0,0]");
}

TEST_F(FederationTest, ATestFileIsEncodedAsTheTrainingFileWas) {
  write("a.csv", "site,k,c,label\na,5,p,x\na,5,q,y\n");
  write("b.csv", "LABEL;c;k;note\ny;q;6;hello\n");
  const std::string keys = kSites + ", test_path='b.csv', standardize=true";
  EXPECT_EQ(contents_of(read(keys).test), (Contents{{"0", "[[1,0,1]] [1]"}}));
  write("b.csv", "k,c,label\n5,r,x\n");
  EXPECT_THAT(refusal(keys), HasSubstr("b.csv: line 2, column 2 (c): the training data has no"));
  EXPECT_EQ(contents_of(read(keys + ", unknown_categories='ignore'").test).at("0"),
            "[[0,0,0]] [0]");
  write("b.csv", "k,c,label\n5,p,z\n");
  EXPECT_THAT(refusal(keys), HasSubstr("line 2, column 3 (label): the label \"z\""));
}

TEST_F(FederationTest, ANumberedClassMayOccurOnlyInTheTest) {
  write("b.csv", "v,label\n0,2\n");
  EXPECT_THAT(read_sites(", test_path='b.csv'").classes, ElementsAre("0", "1", "2"));
  EXPECT_THAT(refusal(kSites + ", test_path='b.csv'", {.model_classes = 2}),
              HasSubstr("b.csv: line 2"));
}

TEST_F(FederationTest, RefusesKeysThatConflict) {
  EXPECT_THAT(refusal("format='csv', path='a.csv'"), HasSubstr("`client_column`"));
  for (const char* more :
       {", partition={kind='iid', clients=2}", ", test_path='a.csv', test_fraction=0.1",
        ", test_fraction=1", ", validation_clients=1, validation_fraction=0.1", ", shape=[2]",
        ", features=['v','label']", ", features=[]", ", sequence_length=3", ", missing='skip'"}) {
    EXPECT_THROW(read_sites(more), ValueError) << more;
  }
}

TEST_F(FederationTest, ASavedEncodingGivesNewExamplesTheSameForm) {
  write("a.csv", "site,v,c,label\nb,1,p,x\na,5,q,y\n");
  const program::DataSettings data =
      settings(kSites + ", test_fraction=0, standardize=true, missing='drop'");
  const Encoding encoding = data.read({}).encoding;
  const std::string saved = test::read_file(HANSA_DATA_TESTS "/encoding_v1.json");
  EXPECT_EQ(parse_encoding(saved), encoding);
  EXPECT_EQ(parse_encoding(to_json(encoding)), encoding);

  write("a.csv", "c;V;extra\nq;7;1\np;;1\np;2,0;1\n");
  const NewExamples plain = read_new_examples(data.source, encoding, false);
  EXPECT_EQ(content_of(all_examples(plain.table)), "[[2,0,1],[-0.5,1,0]]");
  EXPECT_THAT(plain.positions, ElementsAre(0, 2));
  EXPECT_EQ(plain.clients, nullptr);
  EXPECT_THROW(read_new_examples(data.source, encoding, true), ValueError);

  write("a.csv", "site,v,c,label\nz,3,q,y\nw,3,p,x\n");
  const NewExamples labelled = read_new_examples(data.source, encoding, true);
  EXPECT_THAT(labelled.client_ids, ElementsAre("z", "w"));
  EXPECT_EQ(contents_of(labelled.clients),
            (Contents{{"w", "[[0,1,0]] [0]"}, {"z", "[[0,0,1]] [1]"}}));

  const auto changed = [&](std::string_view from, std::string_view to) {
    return test::message_of(
        [&] { parse_encoding(std::string(saved).replace(saved.find(from), from.size(), to)); });
  };
  EXPECT_THAT(changed("version\": 1", "version\": 3"), HasSubstr("format version 3"));
  EXPECT_THAT(changed("\"p\",", ""), HasSubstr("damaged"));
  EXPECT_THAT(changed("\"deviation\"", "\"other\""), HasSubstr("damaged"));
  EXPECT_THAT(changed("[", std::string(1000, '[')), HasSubstr("nested"));
}

TEST_F(SourceTest, TextHasAClientPerSpeakerAndIsTestedOnItsEnd) {
  write("play.txt",
        "\xEF\xBB\xBF"
        "B:\r\nab\r\n\r\nMute:\n\n\nA:\nba\n \nB:\n\u00E9a:\n");
  const std::string keys = "format='text', path='play.txt', sequence_length=3";
  const Federation data = read(keys + ", test_fraction=0.5");
  EXPECT_THAT(data.classes, ElementsAre("\n", ":", "a", "b", "\u00E9"));
  EXPECT_EQ(to_string(data.train->batch_type()), "<x=int32[?,3],y=int32[?,3]>");
  EXPECT_EQ(contents_of(data.train),
            (Contents{{"A", "[[3,2,0]] [[2,0,-1]]"}, {"B", "[[2,3,0]] [[3,0,4]]"}, {"Mute", ""}}));
  EXPECT_EQ(contents_of(data.test), (Contents{{"B", "[[4,2,1]] [[2,1,0]]"}}));
  write("play.txt", "A:\nab\n\nExit, pursued.\n");
  EXPECT_THAT(refusal(keys), HasSubstr("play.txt: line 4, column 1"));
}

TEST_F(SourceTest, TextHasAClientPerFileInAFolder) {
  write("books/x.txt", "ab");
  write("books/y.txt", "ba");
  EXPECT_EQ(contents_of(read("format='text', path='books', sequence_length=1").train),
            (Contents{{"x", "[[0]] [[1]]"}, {"y", "[[1]] [[0]]"}}));
  EXPECT_EQ(read("format='text', path='books/x.txt', by='file'").encoding.shape, Shape{80});
}

}  // namespace
}  // namespace hansa::data
