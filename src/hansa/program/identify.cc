#include "hansa/program/identify.h"

#include <algorithm>
#include <set>

#include "hansa/base/random.h"
#include "hansa/data/format_defs.h"
#include "hansa/formats/archive.h"
#include "hansa/program/settings/python_data.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/traced/tracing.h"
#include "hansa/run/data_survey.h"
#include "hansa/run/digest.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

void add_keys(const Setting& setting, Identity& identity) {
  if (setting.is_table()) {
    for (const auto& entry : setting.entries()) add_keys(entry.second, identity);
  } else if (setting.is_array() && std::ranges::any_of(setting.items(), &Setting::is_table)) {
    for (const Setting& item : setting.items()) add_keys(item, identity);
  } else if (const auto* number = std::get_if<double>(&setting.content())) {
    // Without a decimal point, so that 1.0 is 1.
    identity[setting.key()] = fmt::format("{}", *number);
  } else if (!setting.is_path() || !setting.key().starts_with("data.")) {
    identity[setting.key()] = to_toml(setting);
  }
}

/// A database is read a client at a time, which takes many times as long as reading its bytes.
std::vector<fs::path> database_files(const Experiment& experiment) {
  const data::Source& source = experiment.data.source;
  if (!data::internal::def_of(source.format).is_database) return {};
  std::vector<fs::path> files;
  for (const fs::path& path : {source.path, source.test_path}) {
    if (path.empty()) continue;
    if (!fs::is_regular_file(path)) return {};
    files.push_back(path);
    if (const fs::path log = fs::canonical(path) += "-wal"; fs::exists(log)) files.push_back(log);
  }
  return files;
}

std::string identify_whole_data(const Experiment& experiment, const data::Federation& data,
                                const std::vector<data::ClientDataPtr>& sampled_in_part) {
  uint64_t digest = derive_key(0, to_json(data.encoding));
  const std::vector<fs::path> files =
      sampled_in_part.empty() ? std::vector<fs::path>() : database_files(experiment);
  for (const fs::path& file : files) digest = derive_key(digest, digest_of_file(file));
  if (files.empty()) {
    for (const data::ClientDataPtr& clients : sampled_in_part)
      digest = derive_key(digest, digest_of_all(*clients));
  }
  return fmt::format("{:016x}", digest);
}

std::string with_classes(const Fingerprint& train, const data::Federation& data) {
  // Classes may be renamed and keep their numbers.
  uint64_t classes = 0;
  for (const std::string& name : data.classes) classes = derive_key(classes, name);
  return fmt::format("{}{:016x}", train.text, classes);
}

Identity identify_by_sample(const Experiment& experiment, const Setting& resolved,
                            const data::Federation& data,
                            std::vector<data::ClientDataPtr>& sampled_in_part) {
  const std::set<std::string> free = {"rounds", "checkpoint", "output", "sweep", "sites"};
  Identity identity;
  for (const auto& [name, entry] : resolved.entries()) {
    if (!free.contains(name)) add_keys(entry, identity);
  }
  identity.erase("privacy.diagnostics");
  identity.erase("train.check_variances");
  // It says only that the examples are not in files. Their digests tell the rest.
  if (identity.contains("data.format") && resolved["data"]["format"].text() == kPythonFormat)
    identity.erase("data.format");
  if (const std::optional<ModelFile>& file = experiment.model.file)
    identity[kModelFile] = identify_model_file(*file);
  const auto sample = [&](const data::ClientDataPtr& clients) {
    Fingerprint print = fingerprint(clients);
    if (!print.is_whole) sampled_in_part.push_back(clients);
    return print;
  };
  identity[kTrainingData] = with_classes(sample(data.train), data);
  identity[kTestData] = sample(data.test).text;
  identity[kTestData] += sample(data.validation).text;
  return identity;
}

}  // namespace

std::string identify_training_data(const data::Federation& data) {
  return with_classes(fingerprint(data.train), data);
}

std::string identify_model_file(const ModelFile& file) {
  return fmt::format("a file with the checksum {:08x}", file.checksum);
}

Identity identify_quickly(const Experiment& experiment, const Setting& resolved,
                          const data::Federation& data) {
  std::vector<data::ClientDataPtr> sampled_in_part;
  return identify_by_sample(experiment, resolved, data, sampled_in_part);
}

Identity identify(const Experiment& experiment, const Setting& resolved,
                  const data::Federation& data, const Identity& earlier) {
  std::vector<data::ClientDataPtr> sampled_in_part;
  Identity identity = identify_by_sample(experiment, resolved, data, sampled_in_part);
  identity[kWholeData] = identify_whole_data(experiment, data, sampled_in_part);
  if (const Setting* noise = experiment.remote ? resolved["sites"].find("noise") : nullptr)
    add_keys(*noise, identity);
  if (const std::shared_ptr<Tracing>& tracing = experiment.train.tracing)
    identity[kProgramFile] =
        fmt::format("a program with the checksum {:08x}", extend_checksum(0, tracing->bytes()));
  if (identity.contains(kInitialWeights)) {
    fs::path file = resolved["model"]["initial_weights"].path();
    if (fs::is_directory(file)) file /= layout::kModel;
    if (fs::exists(file)) {
      identity[kInitialWeights] =
          fmt::format("a file with the checksum {:016x}", digest_of_file(file));
    } else if (earlier.contains(kInitialWeights)) {
      identity[kInitialWeights] = earlier.at(kInitialWeights);
    }
  }
  return identity;
}

}  // namespace hansa::program
