#include "hansa/program/run_folder.h"

#include <dirent.h>
#include <sys/file.h>

#include <cerrno>
#include <cmath>

#include "hansa/program/file.h"
#include "hansa/program/safetensors.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMetrics = "metrics.csv";
constexpr const char* kPartialMetrics = "metrics.partial.csv";
constexpr const char* kModel = "model.safetensors";
constexpr const char* kPartialModel = "model.safetensors.partial";

/// Raise it when the names or the layouts of a model's tensors change.
constexpr const char* kModelFormatVersion = "1";

using Lock = std::unique_ptr<DIR, int (*)(DIR*)>;

Lock claim_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    throw FileError("{}: cannot make the output folder: {}", path.string(), error.message());
  }
  Lock lock(opendir(path.c_str()), closedir);
  if (!lock) fail_on_file(path, "open the output folder");
  // Some network file systems have no locks; a run goes on without one there.
  if (flock(dirfd(lock.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError("{}: another run is writing to this folder; choose another", path.string());
  }
  for (const char* name : {kMetrics, kModel}) {
    if (fs::is_directory(path / name)) {
      throw FileError("{}: a folder is in the way of this file", (path / name).string());
    }
  }
  return lock;
}

std::string cell(double value) { return std::isnan(value) ? "nan" : fmt::format("{:.9g}", value); }

void replace_file(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_on_file(to, "replace the file");
}

}  // namespace

struct RunFolder::State {
  fs::path path;
  Lock lock;
  OutputFile metrics;
};

RunFolder::RunFolder(const fs::path& path)
    : state_(new State{path, claim_folder(path), OutputFile(path / kPartialMetrics)}) {}

RunFolder::~RunFolder() {
  std::error_code ignored;
  fs::remove(state_->path / kPartialModel, ignored);
}

bool RunFolder::holds_earlier_run() const {
  return fs::exists(state_->path / kMetrics) || fs::exists(state_->path / kModel);
}

void RunFolder::record(const RoundResult& result) {
  std::string header = "round,seconds";
  std::string row = fmt::format("{},{:.6f}", result.round, result.seconds);
  for (const Metric& metric : result.metrics.entries) {
    header += "," + metric.name;
    row += "," + (metric.value ? cell(*metric.value) : "");
  }
  state_->metrics.write((result.round == 1 ? header + "\n" : "") + row + "\n");
}

void RunFolder::finish(const Value& weights) {
  const fs::path& path = state_->path;
  std::map<std::string, Tensor> tensors;
  for (size_t index = 0; index < weights.size(); ++index) {
    tensors.emplace(weights.name(index), weights[index].tensor());
  }
  HANSA_CHECK(tensors.size() == weights.size());
  write_safetensors(path / kPartialModel, tensors, {{"hansa_format_version", kModelFormatVersion}});
  state_->metrics.sync();
  replace_file(path / kPartialModel, path / kModel);
  replace_file(path / kPartialMetrics, path / kMetrics);
}

}  // namespace hansa::program
