// Internal. The folder that a run writes. It holds at most one finished run, whose files are at the
// top, and one unfinished run, whose files take their place only when it finishes. Each change here
// leaves a folder that the next process understands, wherever it is cut short.
#pragma once

#include <filesystem>

#include "hansa/program/file.h"

namespace hansa::program {

class RunFolder {
 public:
  /// Makes the folder and locks it, and completes a `finish` that was cut short. Throws a
  /// `FileError` if it cannot take the results, or if another run is writing to it.
  explicit RunFolder(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// Where the unfinished run's files are. It counts as a run once it has its record.
  std::filesystem::path unfinished() const;

  /// Whether there are results that `finish` will replace.
  bool holds_results() const;

  /// Leaves `unfinished` empty.
  void discard_unfinished() const;
  /// Moves the unfinished run to a new folder inside this one, where it can be resumed.
  std::filesystem::path set_unfinished_aside() const;
  /// Makes the unfinished run, whose files must all be on disk, the finished one. Files that Hansa
  /// did not write stay.
  void finish() const;

 private:
  void complete_finish() const;

  std::filesystem::path path_;
  FolderLock lock_;
};

}  // namespace hansa::program
