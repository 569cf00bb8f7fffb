// Internal. The files that grow by the round: the metrics, the clients' metrics and the events.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/file.h"
#include "hansa/program/results/event_file.h"
#include "hansa/program/round_result.h"

namespace hansa::program {

/// What a checkpoint keeps of the logs. The metrics and the events are written anew from it, so it
/// does not matter what a crash or a spreadsheet did to them.
struct History {
  /// The start of a file that is too large to keep.
  struct Mark {
    int64_t bytes = 0;
    uint32_t checksum = 0;
  };

  int64_t rounds() const { return std::ssize(wall_times); }

  /// The columns of metrics.csv after `round`.
  std::vector<std::string> columns;
  /// Row by row.
  std::vector<std::optional<double>> cells;
  std::vector<double> wall_times;
  /// By split.
  std::map<std::string, Mark> client_metrics;
};

class RunLogs {
 public:
  /// Makes the files of the unfinished run in `folder` hold exactly the rounds of `history`. The
  /// clients' metrics of those rounds are in `source`.
  RunLogs(const std::filesystem::path& folder, History history, const std::filesystem::path& source,
          bool with_events, std::ostream& warnings);

  const History& history() const { return history_; }

  /// Other processes can read the round at once.
  void record(const RoundResult& result);
  /// Makes durable what a checkpoint counts on.
  void sync_client_metrics();
  void sync();

 private:
  std::string header() const;
  std::string row(int64_t round) const;
  void write_event(int64_t round);
  void restore_client_metrics(const std::filesystem::path& source, std::ostream& warnings);
  void record_clients(const RoundResult& result);

  std::filesystem::path unfinished_;
  History history_;
  std::optional<OutputFile> metrics_;
  std::optional<EventFile> events_;
  std::map<std::string, OutputFile> client_metrics_;
};

}  // namespace hansa::program
