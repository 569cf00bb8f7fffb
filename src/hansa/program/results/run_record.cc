#include "hansa/program/results/run_record.h"

#include <algorithm>
#include <set>

#include "hansa/base/random.h"
#include "hansa/program/file.h"
#include "hansa/program/results/json_file.h"
#include "hansa/program/results/layout.h"
#include "hansa/program/settings_file.h"

namespace hansa::program {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelSurvey::Client, id, examples, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelSurvey, population, labels, clients)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRecord, hansa_version, rounds, identity, labels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SweepPoint, name, folders)

namespace {

namespace fs = std::filesystem;

constexpr const char* kVersionKey = "hansa_format_version";
constexpr int kVersion = 1;
constexpr int64_t kMostBytes = int64_t{16} << 20;

void add_keys(const Setting& setting, Identity& identity) {
  if (setting.is_table()) {
    for (const auto& entry : setting.entries()) add_keys(entry.second, identity);
  } else if (setting.is_array() && std::ranges::any_of(setting.items(), &Setting::is_table)) {
    for (const Setting& item : setting.items()) add_keys(item, identity);
  } else if (const auto* number = std::get_if<double>(&setting.content())) {
    // Without a decimal point, so that 1.0 is 1.
    identity[setting.key()] = fmt::format("{}", *number);
  } else if (!setting.is_path() || !setting.key().starts_with("data.")) {
    // Read back from JSON, a path that is not UTF-8 would differ from itself.
    identity[setting.key()] = nlohmann::json::parse(json_text(to_toml(setting)));
  }
}

std::string value_in(const Identity& identity, const std::string& key) {
  const auto found = identity.find(key);
  return found == identity.end() ? "not set" : found->second;
}

template <typename T>
std::optional<T> read_document(const fs::path& file, const char* key) {
  if (!fs::exists(file)) return std::nullopt;
  const std::string text = read_small_file(file, kMostBytes);
  return with_json_context(file, [&] {
    const nlohmann::json document = parse_shallow_json(text);
    if (const int version = document.at(kVersionKey); version != kVersion) {
      throw ValueError("the file has format version {}, and this Hansa reads version {}", version,
                       kVersion);
    }
    return document.at(key).get<T>();
  });
}

template <typename T>
void write_document(const fs::path& file, const char* key, const T& content) {
  write_atomically(file, json_text({{kVersionKey, kVersion}, {key, content}}, 1) + "\n");
}

}  // namespace

Identity identify(const Setting& resolved, const data::Federation& data) {
  const std::set<std::string> free = {"rounds", "checkpoint", "output", "sweep", "sites"};
  Identity identity;
  for (const auto& [name, entry] : resolved.entries()) {
    if (!free.contains(name)) add_keys(entry, identity);
  }
  // Classes may be renamed and keep their numbers.
  uint64_t classes = 0;
  for (const std::string& name : data.classes) classes = derive_key(classes, name);
  identity[kTrainingData] = fmt::format("{}{:016x}", fingerprint(data.train), classes);
  identity[kTestData] = fingerprint(data.test) + fingerprint(data.validation);
  return identity;
}

std::string describe_changes(const Identity& before, const Identity& now) {
  constexpr size_t kMostListed = 4;
  Identity all = before;
  all.insert(now.begin(), now.end());
  std::vector<std::string> changes;
  std::vector<std::string> consequences;
  std::string data;
  for (const auto& entry : all) {
    const std::string& key = entry.first;
    if (value_in(before, key) == value_in(now, key)) continue;
    if (key == kTrainingData || key == kTestData) {
      data = key + " at data.path is not what it was";
    } else {
      // Another `kind` brings other keys with it, and is the one to name first.
      (before.contains(key) && now.contains(key) ? changes : consequences)
          .push_back(fmt::format("{} was {}, and is now {}", key, value_in(before, key),
                                 value_in(now, key)));
    }
  }
  changes.insert(changes.end(), consequences.begin(), consequences.end());
  // A key such as `seed` changes the clients, though not the files.
  if (changes.empty()) return data;
  if (const size_t count = changes.size(); count > kMostListed) {
    changes.resize(kMostListed);
    changes.push_back(fmt::format("and {} more", count - kMostListed));
  }
  return join(changes, "; ");
}

std::optional<RunRecord> read_run_record(const fs::path& folder) {
  return read_document<RunRecord>(folder / layout::kRecord, "run");
}

void write_run_record(const fs::path& folder, const RunRecord& record) {
  write_document(folder / layout::kRecord, "run", record);
}

std::optional<std::vector<SweepPoint>> read_sweep_record(const fs::path& folder) {
  return read_document<std::vector<SweepPoint>>(folder / layout::kSweep, "points");
}

void write_sweep_record(const fs::path& folder, const std::vector<SweepPoint>& points) {
  write_document(folder / layout::kSweep, "points", points);
}

}  // namespace hansa::program
