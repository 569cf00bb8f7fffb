#include "hansa/run/run_record.h"

#include "hansa/base/file.h"
#include "hansa/formats/json_file.h"
#include "hansa/run/layout.h"

namespace hansa::program {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelSurvey::Client, id, examples, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelSurvey, population, labels, clients)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRecord, hansa_version, rounds, identity, labels, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestRound, column, round, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SweepPoint, name, folders)

namespace {

namespace fs = std::filesystem;

constexpr const char* kVersionKey = "hansa_format_version";
constexpr int kRunVersion = 2;
constexpr int kSweepVersion = 1;
constexpr int64_t kMostBytes = int64_t{1} << 30;

/// `read` gets the document and its version.
template <typename T, typename Read>
std::optional<T> read_document(const fs::path& file, int newest, const Read& read) {
  if (!fs::exists(file)) return std::nullopt;
  const std::string text = read_small_file(file, kMostBytes);
  return with_json_context(file, [&]() -> T {
    nlohmann::json document = parse_shallow_json(text);
    const int version = document.at(kVersionKey);
    if (version < 1 || version > newest) {
      throw ValueError("the file has format version {}, and this Hansa reads up to version {}",
                       version, newest);
    }
    return read(document, version);
  });
}

template <typename T>
void write_document(const fs::path& file, int version, const char* key, const T& content) {
  write_atomically(file, json_text({{kVersionKey, version}, {key, content}}, 1) + "\n");
}

}  // namespace

std::string describe_ending(const RunRecord& record) {
  std::string text;
  if (record.rounds_done() < record.rounds) {
    text = fmt::format("Stopped early after round {} of {}, since evaluate.patience ran out\n",
                       record.rounds_done(), record.rounds);
  }
  if (const std::optional<BestRound>& best = record.best) {
    text += fmt::format("Kept the model of round {}, which had the best {}: {:.4g}\n", best->round,
                        best->column, best->value);
  }
  return text;
}

std::optional<RunRecord> read_run_record(const fs::path& folder) {
  const auto read = [](nlohmann::json& document, int version) {
    nlohmann::json& run = document.at("run");
    if (version == 1) run["files"] = Checksums();
    auto record = run.get<RunRecord>();
    if (run.contains("best")) record.best = run["best"].get<BestRound>();
    if (run.contains("stopped_after")) record.stopped_after = run["stopped_after"].get<int64_t>();
    return record;
  };
  return read_document<RunRecord>(folder / layout::kRecord, kRunVersion, read);
}

void write_run_record(const fs::path& folder, const RunRecord& record) {
  nlohmann::json run = record;
  if (record.best) run["best"] = *record.best;
  if (record.stopped_after) run["stopped_after"] = *record.stopped_after;
  write_document(folder / layout::kRecord, kRunVersion, "run", run);
}

std::optional<std::vector<SweepPoint>> read_sweep_record(const fs::path& folder) {
  return read_document<std::vector<SweepPoint>>(
      folder / layout::kSweep, kSweepVersion, [](const nlohmann::json& document, int /*version*/) {
        return document.at("points").get<std::vector<SweepPoint>>();
      });
}

void write_sweep_record(const fs::path& folder, const std::vector<SweepPoint>& points) {
  write_document(folder / layout::kSweep, kSweepVersion, "points", points);
}

}  // namespace hansa::program
