// Internal. The metrics of all but a run's latest rounds, which its checkpoints share: a file that
// only grows, and of which each checkpoint vouches for the start.
//
//   file    "HANSAMET", u32 version, a row for each round
//   row     f64 wall time, and for each column u8 whether it was measured and f64 its value
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "hansa/base/file.h"
#include "hansa/run/run_logs.h"

namespace hansa::program {

/// The rounds that a checkpoint leaves to the journal.
struct JournalMark {
  int64_t rounds = 0;
  History::Mark journal;
  /// The same rounds in metrics.csv, which stands in for a journal that is damaged.
  History::Mark metrics;
};

/// Of the run whose files are in `folder`.
std::filesystem::path journal_in(const std::filesystem::path& folder);

class Journal {
 public:
  /// Makes the folder's journal hold exactly the first `rounds` of `history`.
  Journal(const std::filesystem::path& folder, const History& history, int64_t rounds);

  const JournalMark& mark() const { return mark_; }
  /// Gives `history` without the journal's rounds. If more than a few would be left, the journal
  /// first takes them all, durably.
  History take_older(const History& history);

 private:
  void extend(const History& history, int64_t rounds);

  std::filesystem::path path_;
  JournalMark mark_;
  std::optional<OutputFile> file_;
};

/// The rounds of `mark`, followed by `latest`. Not set if the file does not start as marked.
std::optional<History> history_from_journal(const std::filesystem::path& file,
                                            const JournalMark& mark, const History& latest);
/// Likewise from the run's metrics.csv, which has nine digits and no wall times.
std::optional<History> history_from_metrics(const std::filesystem::path& file,
                                            const JournalMark& mark, const History& latest);

}  // namespace hansa::program
