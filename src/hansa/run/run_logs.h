// Internal. The files that grow by the round: the metrics, the clients' metrics, the
// diagnostics and the events.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hansa/base/file.h"
#include "hansa/run/event_file.h"
#include "hansa/run/round_result.h"
#include "hansa/run/run_folder.h"

namespace hansa::program {

/// What checkpoints keep of the logs. The metrics and the events are written anew from it, so it
/// does not matter what a crash or a spreadsheet did to them.
struct History {
  /// The start of a file that is too large to keep.
  struct Mark {
    Mark extended(std::string_view more) const;
    bool is_start_of(const std::filesystem::path& file) const;

    int64_t bytes = 0;
    uint32_t checksum = 0;
  };

  int64_t rounds() const { return std::ssize(wall_times); }
  /// Not set if there is no such column, or that round has no value in it.
  std::optional<double> cell(int64_t round, std::string_view column) const;
  /// The lines of metrics.csv.
  std::string csv_header() const;
  std::string csv_row(int64_t round) const;

  /// The columns of metrics.csv after `round`.
  std::vector<std::string> columns;
  /// Row by row.
  std::vector<std::optional<double>> cells;
  std::vector<double> wall_times;
  /// By split, and the diagnostics under that name.
  std::map<std::string, Mark> client_metrics;
};

class RunLogs {
 public:
  /// Makes the files of the unfinished run in `folder` hold exactly the rounds of `history`. The
  /// marked files of those rounds are in `source`.
  RunLogs(const RunFolder& folder, History history, const std::filesystem::path& source,
          bool with_events, std::ostream& warnings);

  const History& history() const { return history_; }

  /// Other processes can read the round at once. Of `result`, it takes the metrics and the clients.
  void record(const RoundResult& result, double wall_time);
  /// Of the last round's result, it takes the clients whose file was damaged.
  void add_lost_clients(RoundResult last);
  void add_diagnostics(const std::string& rows);
  /// Makes durable what a checkpoint counts on.
  void sync_marked_files();
  void sync();

 private:
  void write_event(int64_t round);
  void restore_marked_files(const RunFolder& folder, const std::filesystem::path& source,
                            std::ostream& warnings);
  void record_clients(const RoundResult& result);
  /// `header` goes first in a new file.
  void append(const std::string& key, std::string_view header, std::string rows);

  std::filesystem::path unfinished_;
  History history_;
  std::optional<OutputFile> metrics_;
  std::optional<EventFile> events_;
  std::map<std::string, OutputFile> marked_files_;
  /// The keys of the marked files that were damaged.
  std::set<std::string> lost_;
};

}  // namespace hansa::program
