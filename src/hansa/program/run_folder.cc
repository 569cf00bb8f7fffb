#include "hansa/program/run_folder.h"

#include "hansa/program/results/checkpoint.h"
#include "hansa/program/results/event_file.h"
#include "hansa/program/results/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

/// The files of the run in `folder`, but for its model and metrics, relative to it. The record is
/// the last.
std::vector<fs::path> further_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& file : list_checkpoints(folder)) {
    files.push_back(layout::kCheckpoints / file.filename());
  }
  for (const std::string& name : list_folder(folder)) {
    if (name == layout::kExperiment || name == layout::kEncoding || name == layout::kLedger ||
        layout::is_client_metrics(name) || EventFile::is_own_name(name)) {
      files.emplace_back(name);
    }
  }
  if (fs::exists(folder / layout::kRecord)) files.emplace_back(layout::kRecord);
  return files;
}

}  // namespace

RunFolder::RunFolder(fs::path path) : path_(std::move(path)), lock_(path_) {
  for (const char* name : {layout::kMetrics, layout::kModel, layout::kExperiment}) {
    if (fs::is_directory(path_ / name)) {
      throw FileError("{}: a folder is in the way of this file", (path_ / name).string());
    }
  }
  const fs::path checkpoints = path_ / layout::kCheckpoints;
  if (fs::exists(checkpoints) && !fs::is_directory(checkpoints)) {
    throw FileError("{}: a file is in the way of this folder", checkpoints.string());
  }
  if (fs::exists(path_ / layout::kFinishing)) complete_finish();
}

fs::path RunFolder::unfinished() const { return path_ / layout::kUnfinished; }

bool RunFolder::holds_results() const {
  return fs::exists(path_ / layout::kMetrics) || fs::exists(path_ / layout::kModel);
}

void RunFolder::discard_unfinished() const {
  fs::remove(unfinished() / layout::kRecord);
  fs::remove_all(unfinished());
  make_folder(unfinished());
}

fs::path RunFolder::set_unfinished_aside() const {
  fs::path aside;
  for (int number = 1; aside.empty() || fs::exists(aside); ++number) {
    aside = path_ / fmt::format("interrupted-{}", number);
  }
  make_folder(aside);
  move_file(unfinished(), aside / layout::kUnfinished);
  if (fs::exists(path_ / layout::kUnfinishedMetrics)) {
    move_file(path_ / layout::kUnfinishedMetrics, aside / layout::kUnfinishedMetrics);
  }
  sync_folder(aside);
  return aside;
}

void RunFolder::finish() const {
  // While the earlier run is still whole, since a full disk may refuse it.
  make_folder(path_ / layout::kCheckpoints);
  move_file(unfinished(), path_ / layout::kFinishing);
  sync_folder(path_);
  complete_finish();
}

void RunFolder::complete_finish() const {
  const fs::path finishing = path_ / layout::kFinishing;
  const auto sync = [&] {
    sync_folder(path_ / layout::kCheckpoints);
    sync_folder(path_);
  };
  make_folder(path_ / layout::kCheckpoints);
  // The model moves first. Until it has, the further files at the top are the earlier run's.
  if (fs::exists(finishing / layout::kModel)) {
    for (const fs::path& file : further_files(path_)) fs::remove(path_ / file);
    if (fs::exists(path_ / layout::kUnfinishedMetrics)) {
      move_file(path_ / layout::kUnfinishedMetrics, path_ / layout::kMetrics);
    }
    sync();
    move_file(finishing / layout::kModel, path_ / layout::kModel);
    sync();
  }
  for (const fs::path& file : further_files(finishing)) move_file(finishing / file, path_ / file);
  sync();
  fs::remove_all(finishing);
}

}  // namespace hansa::program
