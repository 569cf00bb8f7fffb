#include "hansa/run/run_folder.h"

#include "hansa/run/checkpoint.h"
#include "hansa/run/layout.h"
#include "hansa/run/run_files.h"
#include "hansa/run/stored_run.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

/// In the unfinished run's folder: an empty file, and one with the name of the folder to which the
/// earlier results are going.
constexpr const char* kSupersedes = "supersedes";
constexpr const char* kAside = "aside";

constexpr std::string_view kEarlier = "earlier";

bool belongs_to_unfinished_run(std::string_view name) {
  constexpr std::string_view kPartial = ".partial";
  if (name.ends_with(kPartial)) name.remove_suffix(kPartial.size());
  // Desktops and network file systems leave hidden files.
  return is_run_file_name(name) || name == layout::kCheckpoints || name == kSupersedes ||
         name == kAside || name == layout::kDiverged || name.starts_with('.');
}

void set_flag(const fs::path& file, bool is_set) {
  if (is_set) {
    write_atomically(file, "");
  } else {
    fs::remove(file);
  }
}

/// The same rounds of one experiment give another model on another engine, or another kind of CPU.
bool has_other_model(const fs::path& folder, const RunRecord& record) {
  const std::optional<StoredRun> earlier = read_finished_run(folder);
  return earlier && earlier->record.rounds_done() == record.rounds_done() &&
         earlier->record.files.contains(layout::kModel) &&
         earlier->record.files.at(layout::kModel) != record.files.at(layout::kModel);
}

[[noreturn]] void fail_on_foreign(const fs::path& file) {
  throw FileError(
      "{}: this is not from a run of Hansa's, and a run here would replace it; move it, or choose "
      "another folder with --out",
      file.string());
}

}  // namespace

RunFolder::RunFolder(fs::path path) : path_(std::move(path)), lock_(path_) {
  for (const std::string& name : list_folder(path_)) {
    if (is_run_file_name(name) && fs::is_directory(path_ / name))
      throw FileError("{}: a folder is in the way of this file", (path_ / name).string());
  }
  for (const char* name : {layout::kCheckpoints, layout::kUnfinished, layout::kFinishing}) {
    if (fs::exists(path_ / name) && !fs::is_directory(path_ / name))
      throw FileError("{}: a file is in the way of this folder", (path_ / name).string());
  }
  for (const fs::path& inner : {unfinished(), path_ / layout::kFinishing}) {
    for (const std::string& name : list_folder(inner)) {
      if (!belongs_to_unfinished_run(name)) fail_on_foreign(inner / name);
    }
  }
  if (fs::exists(path_ / layout::kFinishing)) complete_finish();
  check_nothing_is_in_the_way();
}

void RunFolder::check_nothing_is_in_the_way() const {
  const std::vector<fs::path> files = list_run_files(path_);
  if (!files.empty() && !read_finished_run(path_)) fail_on_foreign(path_ / files.back());
  const fs::path rows = path_ / layout::kUnfinishedMetrics;
  if (fs::exists(rows) && !fs::exists(unfinished()) && !fs::is_empty(rows) &&
      !has_mark(rows, "round,")) {
    fail_on_foreign(rows);
  }
}

fs::path RunFolder::unfinished() const { return path_ / layout::kUnfinished; }

void RunFolder::discard_unfinished() const {
  fs::remove(unfinished() / layout::kRecord);
  fs::remove_all(unfinished());
  make_folder(unfinished());
}

fs::path RunFolder::free_path(std::string_view kind) const {
  const fs::path real = fs::canonical(path_);
  const std::string stem =
      (path_.is_absolute() ? real.parent_path() : fs::proximate(real.parent_path())) /
      real.filename();
  for (int number = 1;; ++number) {
    const fs::path aside = fmt::format("{}.{}-{}", stem, kind, number);
    if (!fs::exists(fs::symlink_status(aside)) || (fs::is_directory(aside) && fs::is_empty(aside)))
      return aside.lexically_normal();
  }
}

fs::path RunFolder::set_unfinished_aside() const {
  fs::path aside = free_path(has_diverged(path_) ? "diverged" : "interrupted");
  make_folder(aside);
  move_file(unfinished(), aside / layout::kUnfinished);
  if (fs::exists(path_ / layout::kUnfinishedMetrics)) {
    move_file(path_ / layout::kUnfinishedMetrics, aside / layout::kUnfinishedMetrics);
  }
  sync_folder(aside);
  return aside;
}

fs::path RunFolder::keep_copy(const fs::path& file) const {
  const fs::path aside = free_path(kEarlier);
  make_folder(aside);
  fs::copy_file(file, aside / file.filename());
  return aside / file.filename();
}

void RunFolder::set_supersedes(bool supersedes) const {
  set_flag(unfinished() / kSupersedes, supersedes);
}

void RunFolder::set_diverged(bool diverged) const {
  set_flag(unfinished() / layout::kDiverged, diverged);
}

bool RunFolder::keeps_earlier_results() const {
  if (list_run_files(path_).empty()) return false;
  if (!fs::exists(unfinished() / kSupersedes)) return true;
  // Without a checksum that fits, a file may hold somebody's edits.
  const std::optional<StoredRun> earlier = read_finished_run(path_);
  if (!earlier || earlier->lost_record) return true;
  const RunRecord& record = earlier->record;
  return record.files.empty() ? !describe_damage(path_, record).empty()
                              : record.files != checksums_in(path_);
}

bool RunFolder::will_set_results_aside() const {
  if (!keeps_earlier_results()) return false;
  const fs::path probe = unfinished() / ".probe";
  const fs::path aside = free_path(kEarlier);
  make_folder(probe);
  std::error_code error;
  fs::rename(probe, aside, error);
  fs::remove(error ? probe : aside);
  if (error) {
    throw FileError(
        "{}: the folder holds a finished run, which cannot be moved to {}: {}; choose another "
        "folder with --out",
        path_.string(), aside.string(), error.message());
  }
  return true;
}

std::optional<fs::path> RunFolder::finish(RunRecord record) const {
  record.files = checksums_in(unfinished());
  record.files[layout::kMetrics] = checksum_of(path_ / layout::kUnfinishedMetrics);
  write_run_record(unfinished(), record);
  // Folders are made while the earlier run is still whole, since a full disk may refuse them.
  make_folder(path_ / layout::kCheckpoints);
  std::optional<fs::path> aside;
  fs::remove(unfinished() / kAside);
  if (keeps_earlier_results() || has_other_model(path_, record)) {
    aside = free_path(kEarlier);
    make_folder(*aside);
    write_atomically(unfinished() / kAside, aside->filename().string());
  }
  move_file(unfinished(), path_ / layout::kFinishing);
  sync_folder(path_);
  complete_finish();
  return aside;
}

void RunFolder::complete_finish() const {
  constexpr int64_t kMostNameBytes = 4096;
  const fs::path finishing = path_ / layout::kFinishing;
  const auto sync = [](const fs::path& folder) {
    sync_folder(folder / layout::kCheckpoints);
    sync_folder(folder);
  };
  make_folder(path_ / layout::kCheckpoints);
  // The metrics move first. Until they have, the files at the top are the earlier run's.
  if (fs::exists(path_ / layout::kUnfinishedMetrics)) {
    if (fs::exists(finishing / kAside)) {
      const fs::path aside =
          fs::canonical(path_).parent_path() /
          fs::path(read_small_file(finishing / kAside, kMostNameBytes)).filename();
      make_folder(aside / layout::kCheckpoints);
      for (const std::string& name : list_derived(path_)) move_file(path_ / name, aside / name);
      for (const fs::path& file : list_run_files(path_)) move_file(path_ / file, aside / file);
      sync(aside);
    }
    for (const layout::Derived& file : {layout::kReport, layout::kTrace})
      remove_derived(path_, file);
    for (const fs::path& file : list_run_files(path_)) fs::remove(path_ / file);
    sync(path_);
    move_file(path_ / layout::kUnfinishedMetrics, path_ / layout::kMetrics);
    sync(path_);
  }
  for (const fs::path& file : list_run_files(finishing)) move_file(finishing / file, path_ / file);
  sync(path_);
  fs::remove_all(finishing);
}

}  // namespace hansa::program
