// The binary formats and LEAF. The Python tests read files from NumPy, h5py and TensorFlow too.
#include <hdf5.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zip.h>

#include <thread>

#include "hansa/base/random.h"
#include "hansa/data/readers/crc32c.h"
#include "tests/data/sources.h"

namespace hansa::data {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string field(int number, const std::string& content) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  size_t size = content.size();
  for (; size >= 0x80; size >>= 7) bytes += static_cast<char>(size | 0x80);
  return bytes + static_cast<char>(size) + content;
}

std::string feature(const std::string& name, int kind, const std::string& values) {
  return field(1, field(1, name) + field(2, field(kind, field(1, values))));
}

std::string example(const std::vector<float>& x, char label, const std::string& more = "") {
  return field(1, feature("x", 2, bytes_of(x)) + feature("label", 3, {label}) + more);
}

std::string record(const std::string& content) {
  const std::string length = bytes_of<uint64_t>({content.size()});
  return length + bytes_of<uint32_t>({internal::masked_crc32c(length)}) + content +
         bytes_of<uint32_t>({internal::masked_crc32c(content)});
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& values,
                const char* fortran = "False") {
  const std::string header = fmt::format(
      "{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", descr, fortran, shape);
  return std::string("\x93NUMPY\1\0", 8) +
         bytes_of<uint16_t>({static_cast<uint16_t>(header.size())}) + header + values;
}

class FormatsTest : public SourceTest {
 protected:
  void write_npz(const std::map<std::string, std::string>& arrays) const {
    zip_t* zip = zip_open((folder_ / "a.npz").c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    for (const auto& [name, bytes] : arrays) {
      zip_file_add(zip, (name + ".npy").c_str(),
                   zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
    }
    ASSERT_EQ(zip_close(zip), 0);
  }

  /// Each row is a split, a client and an example. `more` is SQL.
  void write_sqlite(const std::vector<std::array<std::string, 3>>& rows,
                    const std::string& more = "") const {
    fs::remove(sqlite_path_);
    std::string sql =
        "PRAGMA synchronous = OFF;"
        "CREATE TABLE examples (split_name TEXT, client_id TEXT, serialized_example_proto BLOB);";
    const auto literal = [](const std::string& bytes) {
      std::string hex;
      for (const unsigned char byte : bytes) hex += fmt::format("{:02x}", byte);
      return "x'" + hex + "'";
    };
    for (const auto& [split, client, bytes] : rows) {
      sql += fmt::format("INSERT INTO examples VALUES ('{}', CAST({} AS TEXT), {});", split,
                         literal(client), literal(bytes));
    }
    sql +=
        "CREATE TABLE client_metadata AS SELECT client_id, split_name, count(*) AS num_examples "
        "FROM examples GROUP BY 1, 2;" +
        more;
    sqlite3* database = nullptr;
    sqlite3_open(sqlite_path_.c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, sql.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  }

  /// Client `c<i>` has the example `x = [i, 1]` with the label `i % 2`.
  void write_hdf5(int clients, const std::function<void(hid_t examples)>& more = {}) const {
    const hid_t file =
        H5Fcreate((folder_ / "a.h5").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t examples = H5Gcreate2(file, "examples", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    for (int client = 0; client < clients; ++client) {
      const std::vector<double> x = {static_cast<double>(client), 1};
      const double label = client % 2;
      add_dataset(examples, fmt::format("c{}/x", client), H5T_IEEE_F32BE, {1, 2}, x.data());
      add_dataset(examples, fmt::format("c{}/label", client), H5T_STD_I16LE, {1}, &label);
    }
    if (more) more(examples);
    H5Gclose(examples);
    H5Fclose(file);
  }

  static void add_dataset(hid_t group, const std::string& name, hid_t type,
                          const std::vector<hsize_t>& dims, const double* values) {
    const hid_t links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    const hid_t space = H5Screate_simple(static_cast<int>(dims.size()), dims.data(), nullptr);
    const hid_t dataset =
        H5Dcreate2(group, name.c_str(), type, space, links, H5P_DEFAULT, H5P_DEFAULT);
    if (values != nullptr)
      H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    for (const hid_t object : {dataset, space, links}) H5Idec_ref(object);
  }

  static void expect_same_from_threads(const ClientDataPtr& clients) {
    const Contents expected = contents_of(clients);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int pass = 0; pass < 10; ++pass) EXPECT_EQ(contents_of(clients), expected);
      });
    }
  }

  /// Whatever is changed in a file, reading it gives a result or one of the errors of bad input.
  void expect_damage_is_survived(const fs::path& path, const std::string& keys) const {
    const std::string sound = test::read_file(path);
    const program::DataSettings data = settings(keys);
    Random random(1);
    int refused = 0;
    for (int trial = 0; trial < 200; ++trial) {
      std::string bytes =
          sound.substr(0, trial % 10 == 0 ? 1 + random.below(sound.size()) : sound.size());
      bytes[random.below(bytes.size())] = static_cast<char>(random.bits());
      test::write_file(path, bytes);
      try {
        contents_of(data.read({}).train);
      } catch (const ValueError&) {
        ++refused;
      } catch (const FileError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 0);
  }

  const fs::path sqlite_path_ = folder_ / "a %?#.sqlite";
  const std::string kSqlite = "format='tff_sqlite', path='a %?#.sqlite'";
  const std::string kNpz = "format='npz', path='a.npz', partition={kind='iid', clients=1}";
};

TEST(Crc32cTest, MatchesTheStandardCheckValue) {
  EXPECT_EQ(internal::masked_crc32c("123456789"), std::rotr(0xE3069283U, 15) + 0xA282EAD8U);
}

TEST_F(FormatsTest, NpzInEitherOrderOfBytesAndAxes) {
  write_npz({{"X_train", npy(">i2", "2, 2", std::string("\0\1\0\2\0\3\1\0", 8), "True")},
             {"y_train", npy("<U1", "2,", bytes_of<uint32_t>({0x20AC, 'a'}))},
             {"client", npy("|S3", "2,", std::string("0077\0\0", 6))},
             {"x_test", npy("<f8", "1, 2", bytes_of<double>({0.5, 6}))},
             {"y_test", npy("|S1", "1,", "a")},
             {"notes", npy("|O", "1,", "pickle")}});
  const Federation data = read("format='npz', path='a.npz'");
  EXPECT_THAT(data.classes, ElementsAre("a", "\u20AC"));
  EXPECT_EQ(contents_of(data.train), (Contents{{"007", "[[1,3]] [1]"}, {"7", "[[2,256]] [0]"}}));
  EXPECT_EQ(contents_of(data.test), (Contents{{"0", "[[0.5,6]] [0]"}}));
  expect_damage_is_survived(folder_ / "a.npz", kNpz);
}

TEST_F(FormatsTest, NpzImagesOfBytesAreScaled) {
  write_npz({{"x", npy("|u1", "1, 1, 2", "\xFF\x33")}, {"y", npy("|u1", "1, 1", "\3")}});
  EXPECT_EQ(contents_of(read(kNpz).train).at("0"), "[[[[1],[0.2]]]] [3]");
  EXPECT_EQ(contents_of(read(kNpz + ", divide_by=1, shape=[2]").train).at("0"), "[[255,51]] [3]");
}

TEST_F(FormatsTest, NpzRefusesWhatItCannotRead) {
  const auto with = [&](const std::string& x) {
    write_npz({{"x", x}, {"y", npy("|u1", "1,", "\1")}});
    return refusal(kNpz);
  };
  EXPECT_THAT(with(npy("|O", "1,", "pickle")), HasSubstr("a.npz: x.npy: it holds pickled objects"));
  EXPECT_THAT(with(npy("<f4", "1000000, 1000", "1234")), HasSubstr("but 4 follow"));
  EXPECT_THAT(with(npy("<f4", "1000000000, 1000000", "1234")), HasSubstr("limit"));
  EXPECT_THAT(with(npy("<c8", "1,", "12345678")), HasSubstr("real numbers"));
  EXPECT_THAT(with(npy("|u1", "2,", "12")), HasSubstr("'y' has 1 examples"));
  EXPECT_THAT(with(npy("<f4", "1,", bytes_of<float>({NAN}))),
              HasSubstr("example 0: the value is missing"));

  // The directory's entry has the unpacked size at byte 24.
  std::string archive = test::read_file(folder_ / "a.npz");
  write("a.npz", archive.replace(archive.find("PK\1\2") + 24, 4, "\xFF\xFF\xFF\x7F"));
  EXPECT_THAT(refusal<LimitError>(kNpz), HasSubstr("would unpack to"));
}

TEST_F(FormatsTest, TfRecordByColumnOrByFile) {
  const std::string first = record(example({1, 2}, 0, feature("who", 1, "b")));
  const std::string second = record(example({3, 4}, 1, feature("who", 1, "a")));
  const Contents expected = {{"a", "[[3,4]] [1]"}, {"b", "[[1,2]] [0]"}};
  const std::string keys = "format='tfrecord', path='all.tfrecord', client_column='who'";
  test::write_gzip_file(folder_ / "all.tfrecord", first + second);
  EXPECT_EQ(contents_of(read(keys).train), expected);
  write("each/a.tfrecord", second);
  write("each/b.tfrecord", first);
  EXPECT_EQ(contents_of(read("format='tfrecord', path='each', features=['x']").train), expected);

  const auto with = [&](const std::string& bytes) {
    write("all.tfrecord", bytes);
    return refusal(keys);
  };
  EXPECT_THAT(with(first + second.substr(0, 20)), HasSubstr("example 1: the file is cut off"));
  EXPECT_THAT(with(first + std::string(second).replace(20, 1, "?")),
              HasSubstr("example 1: the checksum"));
  EXPECT_THAT(with(first + record(example({3}, 1))),
              HasSubstr("example 1: the feature 'x' has 1 floats"));
  EXPECT_THAT(with(record("\x0A\x7F")), HasSubstr("not a tf.train.Example"));
  EXPECT_THAT(with("a,b,c\n1,2,3\n4,5,6\n"), HasSubstr("not a TFRecord file"));
}

TEST_F(FormatsTest, SqliteWithOrWithoutAnIndexIsLeftAsItWas) {
  for (const char* more :
       {"", "CREATE INDEX i ON examples (client_id);", "PRAGMA journal_mode = WAL;"}) {
    write_sqlite({{"train", "O'Brien", example({1}, 0)},
                  {"train", "007", example({2}, 1)},
                  {"test", "007", example({3}, 1)},
                  {"train", "007", example({4}, 0)},
                  {"train", "7", example({5}, 0)},
                  {"train", "O'Brien", example({6}, 2)}},
                 std::string("INSERT INTO client_metadata VALUES ('0', 'train', 0);") + more);
    const std::string before = test::read_file(sqlite_path_);
    const Federation data = read(kSqlite);
    EXPECT_EQ(contents_of(data.train), (Contents{{"0", ""},
                                                 {"007", "[[2],[4]] [1,0]"},
                                                 {"7", "[[5]] [0]"},
                                                 {"O'Brien", "[[1],[6]] [0,2]"}}));
    EXPECT_EQ(contents_of(data.test), (Contents{{"007", "[[3]] [1]"}}));
    expect_same_from_threads(data.train);
    EXPECT_EQ(test::read_file(sqlite_path_), before);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 2);
  }
  expect_damage_is_survived(sqlite_path_, kSqlite);
}

TEST_F(FormatsTest, AForkedChildAndItsParentReadOneOpenFileAtOnce) {
  std::vector<std::array<std::string, 3>> rows;
  for (int client = 0; client < 300; ++client)
    rows.push_back({"s", std::to_string(client), example({static_cast<float>(client)}, 0)});
  write_sqlite(rows);
  write_hdf5(300);
  for (const std::string& keys : {kSqlite, std::string("format='tff_hdf5', path='a.h5'")}) {
    const Contents expected = contents_of(read(keys).train);
    const ClientDataPtr clients = read(keys, {.model_classes = 300}).train;
    const pid_t child = fork();
    if (child == 0) _exit(contents_of(clients) == expected ? 0 : 1);
    EXPECT_EQ(contents_of(clients), expected);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST_F(FormatsTest, SqliteReadsAClientOnlyWhenItIsLoaded) {
  write_sqlite({{"s", "a", example({1}, 0)},
                {"s", "b", "junk"},
                {"s", "c", example({1}, 5)},
                {"s", "d", example({1, 2}, 0)}});
  const ClientDataPtr clients = read(kSqlite, {.model_classes = 3}).train;
  const auto failure = [&](size_t client) {
    return test::message_of([&] { clients->load(client); });
  };
  EXPECT_EQ(content_of(clients->load(0)), "[[1]] [0]");
  EXPECT_THAT(failure(1), HasSubstr("client \"b\" of 's': example 0: it is damaged"));
  EXPECT_THAT(failure(2),
              HasSubstr("client \"c\" of 's': the label 5 of example 0 is out of range"));
  EXPECT_THAT(failure(3), HasSubstr("x=float32[?,2]"));
}

TEST_F(FormatsTest, SqliteKnowsTheLayoutsOfTffsDataSets) {
  const std::string digit = field(
      1, feature("pixels", 2, bytes_of(std::vector<float>(784, 1))) + feature("label", 3, "\1"));
  write_sqlite(
      {{"digits_only_train", "a", digit}, {"all_train", "b", digit}, {"all_test", "c", digit}});
  EXPECT_EQ(to_string(read(kSqlite).train->batch_type()), "<x=float32[?,28,28,1],y=int32[?]>");
  EXPECT_EQ(read(kSqlite).train->id(0), "a");
  EXPECT_EQ(read(kSqlite + ", split='all_train'").test->id(0), "c");
  EXPECT_THAT(refusal(kSqlite + ", split='al_train'"), HasSubstr("did you mean 'all_train'?"));

  write_sqlite({{"train", "a",
                 field(1, feature("image", 3, std::string(3072, 51)) + feature("label", 3, "\7") +
                              feature("coarse_label", 3, "\2"))}});
  const Federation cifar = read(kSqlite + ", label_column='coarse_label'");
  EXPECT_EQ(cifar.encoding.shape, Shape({32, 32, 3}));
  EXPECT_THAT(contents_of(cifar.train).at("a"),
              AllOf(HasSubstr("[0.2,0.2,0.2]"), testing::EndsWith(" [2]")));

  write_sqlite({{"train", "a", field(1, feature("snippets", 1, "ba"))}});
  EXPECT_EQ(contents_of(read(kSqlite + ", sequence_length=2").train).at("a"), "[[2,1]] [[1,0]]");
}

TEST_F(FormatsTest, SqliteRefusesOtherLayouts) {
  const auto with = [&](const std::string& sql) {
    write_sqlite({{"train", "a", example({1}, 0)}}, sql);
    return refusal(kSqlite);
  };
  EXPECT_THAT(with("UPDATE client_metadata SET num_examples = 2;"),
              HasSubstr("but the file has 1"));
  EXPECT_THAT(with("DROP TABLE examples;"), HasSubstr("expected TFF's tables"));
  EXPECT_THAT(with("ALTER TABLE client_metadata RENAME TO t; CREATE VIEW client_metadata AS SELECT "
                   "* FROM t;"),
              HasSubstr("view"));
  test::write_file(sqlite_path_, std::string(1000, 'x'));
  EXPECT_THAT(refusal(kSqlite), HasSubstr("not a database"));
}

TEST_F(FormatsTest, Hdf5) {
  const std::string keys = "format='tff_hdf5', path='a.h5'";
  write_hdf5(3,
             [](hid_t examples) { add_dataset(examples, "007/x", H5T_IEEE_F64LE, {0}, nullptr); });
  {
    const Federation data = read(keys + ", test_path='a.h5'");
    EXPECT_EQ(
        contents_of(data.train),
        (Contents{
            {"007", ""}, {"c0", "[[0,1]] [0]"}, {"c1", "[[1,1]] [1]"}, {"c2", "[[2,1]] [0]"}}));
    EXPECT_EQ(contents_of(data.test), contents_of(data.train));
    expect_same_from_threads(data.train);
  }
  write_hdf5(1, [](hid_t examples) {
    add_dataset(examples, "z/x", H5T_IEEE_F64LE, {1 << 20, 1 << 20}, nullptr);
  });
  EXPECT_EQ(read(keys, {.model_classes = 2}).train->size(), 2U);
  EXPECT_THAT(refusal<LimitError>(keys),
              HasSubstr("client \"z\": x: with the shape [1048576,1048576]"));
  write_hdf5(1, [](hid_t examples) {
    H5Lcreate_external("b.h5", "/", examples, "z", H5P_DEFAULT, H5P_DEFAULT);
  });
  EXPECT_THAT(refusal(keys), HasSubstr("links are not followed"));
  fs::resize_file(folder_ / "a.h5", 1000);
  EXPECT_THAT(refusal(keys), HasSubstr("a.h5: cannot open it as an HDF5 file: truncated"));
}

TEST_F(FormatsTest, CifarPlanesBecomeChannels) {
  const std::string image =
      std::string(1024, '\xFF') + std::string(1024, '\x33') + std::string(1024, '\0');
  write("ten/cifar-10-batches-bin/data_batch_1.bin", "\x09" + image);
  write("ten/cifar-10-batches-bin/data_batch_2.bin", "\x09" + image);
  write("ten/cifar-10-batches-bin/test_batch.bin", "\x04" + image);
  const std::string keys = "format='cifar', partition={kind='iid', clients=1}, path=";
  const Federation ten = read(keys + "'ten'");
  EXPECT_THAT(contents_of(ten.train).at("0"),
              AllOf(HasSubstr("[[[[1,0.2,0],[1,0.2,0]"), testing::EndsWith(" [9,9]")));
  EXPECT_THAT(contents_of(ten.test).at("0"), testing::EndsWith(" [4]"));
  write("hundred/train.bin", "\x13\x63" + image);
  EXPECT_THAT(contents_of(read(keys + "'hundred'").train).at("0"), testing::EndsWith(" [99]"));
  write("hundred/train.bin", "\x13" + image);
  EXPECT_THAT(refusal(keys + "'hundred'"), HasSubstr("cut off"));
  fs::remove(folder_ / "ten/cifar-10-batches-bin/data_batch_1.bin");
  EXPECT_THAT(refusal<FileError>(keys + "'ten'"), HasSubstr("data_batch_1.bin is missing"));
}

TEST_F(FormatsTest, Leaf) {
  const auto file = [](const std::string& user, int size, const std::string& data) {
    return fmt::format(
        R"({{"users": ["{0}"], "num_samples": [{1}], "user_data": {{"{0}": {{{2}}}}}}})", user,
        size, data);
  };
  const std::string keys = "format='leaf', path='leaf'";
  write("leaf/train/0.json", file("b", 2, R"("x": [[1, 2], [3, 4.5]], "y": [1, 0.0])"));
  write("leaf/train/1.json", file("007", 0, R"("x": [], "y": [])"));
  write("leaf/test/0.json", "\xEF\xBB\xBF" + file("b", 1, R"("y": [1], "x": [[5, 6]])"));
  EXPECT_EQ(contents_of(read(keys).train), (Contents{{"007", ""}, {"b", "[[1,2],[3,4.5]] [1,0]"}}));
  EXPECT_EQ(contents_of(read(keys).test), (Contents{{"b", "[[5,6]] [1]"}}));
  expect_damage_is_survived(folder_ / "leaf/train/0.json", keys);

  const auto with = [&](const std::string& json) {
    write("leaf/train/0.json", json);
    return refusal(keys);
  };
  EXPECT_THAT(with(file("b", 2, R"("x": [[1, 2], [3]], "y": [1, 0])")),
              HasSubstr("user \"b\": x[1]: expected a list of 2"));
  EXPECT_THAT(with(file("b", 3, R"("x": [[1, 2]], "y": [1])")),
              HasSubstr("num_samples gives it 3"));
  EXPECT_THAT(with(file("007", 1, R"("x": [[1, 2]], "y": [1])")), HasSubstr("listed twice"));
  EXPECT_THAT(with("{\n\"users\": [1,]}"), HasSubstr("line 2, column 13"));
  EXPECT_THAT(with(std::string(100000, '[')), HasSubstr("nested"));

  write("plays.json", file("a", 2, R"("x": ["ab", "bc"], "y": ["c", "a"])"));
  EXPECT_EQ(contents_of(read("format='leaf', path='plays.json'").train).at("a"),
            "[[0,1],[1,2]] [2,0]");
}

}  // namespace
}  // namespace hansa::data
