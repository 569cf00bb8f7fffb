#include <cmath>

#include "hansa/formats/safetensors.h"
#include "hansa/program/saved_model.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/csv_cells.h"
#include "hansa/run/run_files.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

class FormatsTest : public testing::Test {
 protected:
  std::string refusal_of_model(const std::string& header, const std::string& rest = "") const {
    const uint64_t length = header.size();
    write_file(file_, std::string(reinterpret_cast<const char*>(&length), 8) + header + rest);
    std::string message = message_of([&] { read_model(file_); });
    EXPECT_THAT(message, testing::StartsWith(file_.string()));
    return message;
  }

  /// With a checksum that fits.
  void write_sealed(std::string bytes) const {
    const uint32_t checksum = extend_checksum(0, bytes);
    write_file(file_, bytes.append(reinterpret_cast<const char*>(&checksum), 4));
  }

  const test::ScratchFolder folder_;
  const fs::path file_ = folder_ / "file";
  const fs::path samples_ = HANSA_SAMPLES;
  const std::string checkpoint_ = "checkpoints/round-000002.ckpt";
};

TEST_F(FormatsTest, ReadsTheFirstVersionOfCheckpoints) {
  CheckpointReader reader(samples_ / checkpoint_);
  const Checkpoint& checkpoint = reader.checkpoint();
  EXPECT_EQ(checkpoint.identity, (Identity{{"seed", "3"}}));
  EXPECT_EQ(checkpoint.rounds_spent, 3);
  EXPECT_THAT(checkpoint.history.columns, ElementsAre("seconds", "test_loss"));
  EXPECT_THAT(checkpoint.history.cells, ElementsAre(0.5, std::nullopt, 0.25, 2.0));
  EXPECT_EQ(checkpoint.history.client_metrics.at("train").bytes, 70);
  EXPECT_EQ(to_string(checkpoint.state), "<weights=[[1,-2]],<>>");
  ClientStateStore clients(Value(0.0F));
  reader.read_clients(clients);
  EXPECT_THAT(clients.ids(), ElementsAre("007", "O'Brien"));
  EXPECT_EQ(clients.get("O'Brien").item<float>(), 1.5);
}

TEST_F(FormatsTest, ReadsAndWritesTheSecondVersionOfCheckpointsAndTheirJournal) {
  const fs::path stored = samples_ / "version2";
  History history{.columns = {"seconds", "test_loss"}};
  for (int round = 1; round <= 18; ++round) {
    history.cells.insert(history.cells.end(),
                         {0.5, round % 2 == 0 ? std::optional(1.0 / round) : std::nullopt});
    history.wall_times.push_back(1000 + round);
  }
  const Value kernel = Tensor::vector<float>({1, -2});
  Journal journal(folder_.path(), history, 17);
  ClientStateStore clients(Value(0.0F));
  clients.stage("007", 1.5F);
  clients.commit();
  write_checkpoint(folder_.path(),
                   {{{"seed", "3"}},
                    journal.take_older(history),
                    19,
                    Value::tuple({7, kernel}),
                    journal.mark(),
                    Value::structure({{"kernel", kernel}, {"bias", 3.0F}})},
                   &clients);
  EXPECT_TRUE(read_file(checkpoint_in(folder_.path(), 18)) == read_file(checkpoint_in(stored, 18)));
  EXPECT_TRUE(read_file(journal_in(folder_.path())) == read_file(journal_in(stored)));

  const CheckpointReader reader(checkpoint_in(stored, 18));
  const Checkpoint& checkpoint = reader.checkpoint();
  EXPECT_EQ(to_string(checkpoint.weights.value()), "<kernel=[1,-2],bias=3>");
  const History whole =
      history_from_journal(journal_in(stored), checkpoint.earlier, checkpoint.history).value();
  EXPECT_EQ(whole.cells, history.cells);
  EXPECT_EQ(whole.wall_times, history.wall_times);
}

TEST_F(FormatsTest, ReadsTheFirstVersionOfTheOtherFiles) {
  EXPECT_EQ(read_ledger(samples_), 3);
  EXPECT_EQ(to_string(read_model(samples_)), "<dense.bias=[1,-2]>");
  const RunRecord record = read_run_record(samples_).value();
  EXPECT_EQ(record.rounds, 5);
  EXPECT_EQ(record.identity.at("seed"), "3");
  EXPECT_THAT(record.labels.clients.at(0).counts, ElementsAre(2, 1));
  EXPECT_THAT(read_sweep_record(samples_).value().at(0).folders, ElementsAre("rounds=5/seed=3"));
}

TEST_F(FormatsTest, ReadsTheSecondVersionOfARunsRecordAndItsChecksums) {
  const RunRecord record = read_run_record(samples_ / "version2").value();
  EXPECT_FALSE(is_first_version(record.identity));
  EXPECT_EQ(record.files,
            (Checksums{{"model.safetensors", checksum_of(samples_ / "model.safetensors")}}));
}

TEST_F(FormatsTest, AnyChangedByteOrCutIsDamageButANewerVersionIsNot) {
  const std::string whole = read_file(samples_ / checkpoint_);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    for (const std::string& bytes : {changed, whole.substr(0, at)}) {
      write_file(file_, bytes);
      EXPECT_THROW(ArchiveReader{file_}, DamageError) << at;
    }
  }
  write_sealed("HANSACKP\3\0\0\0"s);
  EXPECT_THAT(message_of([&] { ArchiveReader{file_}; }), HasSubstr("has format version 3"));
}

TEST_F(FormatsTest, ASoundChecksumIsNoReasonToTrustTheContent) {
  std::string whole = read_file(samples_ / checkpoint_);
  whole.resize(whole.size() - 4);
  int refused = 0;
  for (size_t at = 12; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x7F;
    write_sealed(changed);
    try {
      ClientStateStore clients(Value(0.0F));
      CheckpointReader(file_).read_clients(clients);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
}

TEST_F(FormatsTest, AnArchiveKeepsEveryKindOfTensor) {
  const std::vector<Tensor> tensors = {Tensor::vector<std::string>({"", "a\0b"s}),
                                       Tensor::scalar(true), Tensor(DType::kInt8, {3, 0}),
                                       Tensor::full(DType::kFloat64, {300, 100}, NAN),
                                       Tensor::full(DType::kBFloat16, {2}, 1.5)};
  write_archive(file_, [&](const AddValue& add) {
    for (const Tensor& tensor : tensors) add(tensor);
  });
  ArchiveReader archive(file_);
  for (const Tensor& tensor : tensors) EXPECT_TRUE(identical(archive.next().tensor(), tensor));
  EXPECT_TRUE(archive.at_end());
}

TEST_F(FormatsTest, SafetensorsHaveThePaddedHeaderThenTheWidestTensorsFirst) {
  const std::map<std::string, Tensor> tensors = {{"a\"", Tensor::scalar(true)},
                                                 {"b", Tensor::of<float>({1, 2}, {1, -2})},
                                                 {"c", Tensor(DType::kInt64, {0})}};
  write_safetensors(file_, tensors, {{"key", "value"}});
  EXPECT_EQ(read_file(file_),
            "\xC8\0\0\0\0\0\0\0"s
            R"({"__metadata__":{"key":"value"},)"
            R"("a\"":{"data_offsets":[8,9],"dtype":"BOOL","shape":[]},)"
            R"("b":{"data_offsets":[0,8],"dtype":"F32","shape":[1,2]},)"
            R"("c":{"data_offsets":[0,0],"dtype":"I64","shape":[0]}}     )"
            "\0\0\x80\x3F\0\0\0\xC0\1"s);
  const Safetensors content = read_safetensors(file_);
  EXPECT_EQ(content.metadata.at("key"), "value");
  for (const auto& [name, tensor] : tensors)
    EXPECT_TRUE(identical(content.tensors.at(name), tensor));
}

TEST_F(FormatsTest, SafetensorsRefuseWhatTheFormatCannotHold) {
  EXPECT_THROW(write_safetensors(file_, {{"a", Tensor::scalar("text"s)}}, {}), TypeError);
  EXPECT_THROW(write_safetensors(file_, {{"__metadata__", Tensor::scalar(1)}}, {}), ValueError);
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(FormatsTest, RefusesAModelThatIsDamagedOrSomethingElse) {
  const auto tensor = [](const std::string& shape, const std::string& offsets,
                         const std::string& dtype = "U8") {
    return fmt::format(R"({{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", dtype, shape,
                       offsets);
  };
  const auto alone = [](const std::string& entry) { return R"({"a":)" + entry + "}"; };
  for (const auto& [header, phrase] : std::vector<std::pair<std::string, std::string>>{
           {"{", "damaged"},
           {"[]", "damaged"},
           {alone("1"), "damaged"},
           {std::string(100'000, '['), "nested"},
           {alone(tensor("2", "0,2", "F4")), R"(tensor "a": the dtype "F4")"},
           {alone(tensor("-2", "0,2")), "expected a size, got -2"},
           {alone(tensor("3", "0,2")), "takes 3 bytes"},
           {alone(tensor("1", "1,2")), "follows a gap"},
           {alone(tensor("1", "0,1")), "but the file has 2"},
           {alone(tensor("9000000000", "0,9000000000")), "it is cut off"},
           {alone(tensor("9000000000,9000000000", "0,2")), "too many elements"},
           {R"({"b":)" + tensor("2", "0,2") + R"(,"a":)" + tensor("2", "0,2") + "}", "overlaps"},
           {R"({"__metadata__":{"hansa_format_version":"2"},"a":)" + tensor("2", "0,2") + "}",
            R"(has format version "2")"}}) {
    EXPECT_THAT(refusal_of_model(header, "xy"), HasSubstr(phrase));
  }
  for (const char* text : {"", "round,seconds\n"}) {
    write_file(file_, text);
    EXPECT_THAT(message_of([&] { read_model(file_); }), HasSubstr("not a safetensors file"));
  }
}

TEST_F(FormatsTest, TextStaysTextInCsv) {
  for (const auto& [text, cell] :
       std::vector<std::pair<std::string, std::string>>{{"O'Brien", R"("O'Brien")"},
                                                        {"007", R"("007")"},
                                                        {"=1+1", R"("'=1+1")"},
                                                        {"-1", R"("-1")"},
                                                        {"-1+2", R"("'-1+2")"},
                                                        {" @x", R"("' @x")"},
                                                        {"'x", R"("''x")"},
                                                        {"", R"("")"}}) {
    EXPECT_EQ(text_cell(text), cell);
    EXPECT_EQ(cell_text(cell.substr(1, cell.size() - 2)), text);
  }
  EXPECT_EQ(text_cell("a,\"b\"\n"), "\"a,\"\"b\"\"\n\"");
  EXPECT_EQ(number_cells({{{"", 1.0 / 3}, {"", -NAN}, {""}, {"", 123456789012.0}}}),
            ",0.333333333,nan,,123456789012");
}

TEST_F(FormatsTest, SettingsComeBackFromTheirText) {
  const std::string text = R"(a = [1e-07, 0.1, 3.0, 1e+30, -2, true]
"b.c" = "é \"quoted\" \\ \n\u0001"

[t]
empty = {}
layers = [
  { "a b" = [], inner = [{ x = 1 }] },
]
)";
  write_file(file_, text);
  EXPECT_EQ(to_toml_file(read_settings(file_)), text);
}

}  // namespace
}  // namespace hansa::program
