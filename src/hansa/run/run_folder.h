// Internal. The folder that a run writes. It holds at most one finished run, whose files are at the
// top, and one unfinished run, whose files take their place only when it finishes. What must make
// room goes to a new folder beside this one. Each change here leaves a folder that the next process
// understands, wherever it is cut short.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "hansa/base/file.h"
#include "hansa/run/run_record.h"

namespace hansa::program {

class RunFolder {
 public:
  /// Makes the folder and locks it, and completes a `finish` that was cut short. Throws a
  /// `FileError` if another run is writing to it, or if what Hansa did not write is in the way.
  explicit RunFolder(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// Where the unfinished run's files are. It counts as a run once it has its record.
  std::filesystem::path unfinished() const;

  /// Leaves `unfinished` empty.
  void discard_unfinished() const;
  /// Moves the unfinished run to a folder of its own, where it can be resumed.
  std::filesystem::path set_unfinished_aside() const;
  /// Copies a file of a run here, which is about to be written anew, and gives the copy's path.
  std::filesystem::path keep_copy(const std::filesystem::path& file) const;

  /// Says whether the unfinished run will have all that the finished one has, as when it goes on
  /// from that one's last round. Only then does `finish` replace it.
  void set_supersedes(bool supersedes) const;
  void set_diverged(bool diverged) const;
  /// Whether `finish` would now move a run aside. Throws a `FileError` if it would not be able to.
  bool will_set_results_aside() const;

  /// Makes the unfinished run, whose files must all be on disk, the finished one. It gives the
  /// folder to which the earlier results went, if they did. Files that Hansa did not write stay.
  std::optional<std::filesystem::path> finish(RunRecord record) const;

 private:
  void check_nothing_is_in_the_way() const;
  bool keeps_earlier_results() const;
  /// A path beside the folder, such as "out/mlp.earlier-1", that holds nothing.
  std::filesystem::path free_path(std::string_view kind) const;
  void complete_finish() const;

  std::filesystem::path path_;
  FolderLock lock_;
};

}  // namespace hansa::program
