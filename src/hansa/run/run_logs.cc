#include "hansa/run/run_logs.h"

#include <algorithm>
#include <ostream>

#include "hansa/formats/archive.h"
#include "hansa/run/csv_cells.h"
#include "hansa/run/diagnostics.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDiagnosticsKey = "diagnostics";

std::string name_of_marked_file(const std::string& key) {
  return key == kDiagnosticsKey ? layout::kDiagnostics : layout::client_metrics(key);
}

}  // namespace

History::Mark History::Mark::extended(std::string_view more) const {
  return {bytes + std::ssize(more), extend_checksum(checksum, more)};
}

bool History::Mark::is_start_of(const fs::path& file) const {
  if (bytes < 0 || !fs::exists(file)) return false;
  InputFile input(file);
  if (input.size() < bytes) return false;
  Mark found;
  input.stream(bytes, [&](std::string_view piece) { found = found.extended(piece); });
  return found.checksum == checksum;
}

std::optional<double> History::cell(int64_t round, std::string_view column) const {
  const size_t index = std::ranges::find(columns, column) - columns.begin();
  return index == columns.size() ? std::nullopt : cells[(round - 1) * columns.size() + index];
}

std::string History::csv_header() const {
  std::string text = "round";
  for (const std::string& column : columns) text += "," + header_cell(column);
  return text + "\n";
}

std::string History::csv_row(int64_t round) const {
  std::string text = std::to_string(round);
  for (size_t column = 0; column < columns.size(); ++column) {
    const std::optional<double>& cell = cells[(round - 1) * columns.size() + column];
    text += columns[column] == "seconds" ? fmt::format(",{:.6f}", cell.value_or(0))
                                         : "," + number_cell(cell);
  }
  return text + "\n";
}

RunLogs::RunLogs(const RunFolder& folder, History history, const fs::path& source, bool with_events,
                 std::ostream& warnings)
    : unfinished_(folder.unfinished()), history_(std::move(history)) {
  std::string text = history_.rounds() > 0 ? history_.csv_header() : "";
  for (int64_t round = 1; round <= history_.rounds(); ++round) text += history_.csv_row(round);
  write_atomically(folder.path() / layout::kUnfinishedMetrics, text);
  metrics_.emplace(folder.path() / layout::kUnfinishedMetrics, OutputFile::kAppend);

  restore_marked_files(folder, source, warnings);
  for (const std::string& name : list_folder(unfinished_)) {
    if (EventFile::is_own_name(name)) fs::remove(unfinished_ / name);
  }
  if (with_events) events_.emplace(unfinished_);
  for (int64_t round = 1; round <= history_.rounds(); ++round) write_event(round);
}

void RunLogs::restore_marked_files(const RunFolder& folder, const fs::path& source,
                                   std::ostream& warnings) {
  std::erase_if(history_.client_metrics, [&](const auto& entry) {
    const fs::path file = source / name_of_marked_file(entry.first);
    if (entry.second.is_start_of(file)) return false;
    lost_.insert(entry.first);
    warnings << fmt::format(
        "warning: {} is not as the run left it, and no checkpoint has its rows, so a new one "
        "starts "
        "at round {}, or with the last evaluation of a finished run",
        file.string(), history_.rounds() + 1);
    const bool goes_aside = source == folder.path() && folder.will_set_results_aside();
    if (fs::exists(file) && !goes_aside)
      warnings << "; it is kept as " << folder.keep_copy(file).string();
    warnings << '\n';
    return true;
  });

  std::vector<std::string> keys(layout::kSplits.begin(), layout::kSplits.end());
  keys.emplace_back(kDiagnosticsKey);
  for (const std::string& key : keys) {
    const std::string name = name_of_marked_file(key);
    const auto mark = history_.client_metrics.find(key);
    if (mark == history_.client_metrics.end()) {
      if (fs::exists(unfinished_ / name)) fs::remove(unfinished_ / name);
      continue;
    }
    if (source != unfinished_) {
      fs::copy_file(source / name, unfinished_ / name, fs::copy_options::overwrite_existing);
    }
    fs::resize_file(unfinished_ / name, mark->second.bytes);
    marked_files_.try_emplace(key, unfinished_ / name, OutputFile::kAppend);
  }
}

void RunLogs::write_event(int64_t round) {
  if (!events_) return;
  Event event{.wall_time = history_.wall_times[round - 1], .step = round};
  const size_t width = history_.columns.size();
  for (size_t column = 0; column < width; ++column) {
    if (const std::optional<double>& cell = history_.cells[(round - 1) * width + column]) {
      event.scalars.emplace_back(history_.columns[column], *cell);
    }
  }
  events_->write(event);
}

void RunLogs::record(const RoundResult& result, double wall_time) {
  HANSA_CHECK(result.round == history_.rounds() + 1);
  std::vector<std::string> columns;
  columns.reserve(result.metrics.entries.size());
  for (const Metric& metric : result.metrics.entries) columns.push_back(metric.name);
  if (result.round == 1) history_.columns = columns;
  if (columns != history_.columns) {
    throw ValueError("round {} has the metrics {}, but the rounds before it had {}", result.round,
                     join(columns), join(history_.columns));
  }
  for (const Metric& metric : result.metrics.entries) history_.cells.push_back(metric.value);
  history_.wall_times.push_back(wall_time);

  metrics_->write((result.round == 1 ? history_.csv_header() : "") +
                  history_.csv_row(result.round));
  write_event(result.round);
  record_clients(result);
}

void RunLogs::record_clients(const RoundResult& result) {
  std::map<std::string, std::pair<std::string, std::string>> texts;
  for (const ClientMetrics& client : result.clients) {
    auto& [header, rows] = texts[client.split];
    if (header.empty()) header = "round,client" + header_cells(client.metrics) + "\n";
    rows +=
        fmt::format("{},{}{}\n", result.round, text_cell(client.id), number_cells(client.metrics));
  }
  for (auto& [split, text] : texts) {
    HANSA_CHECK(std::ranges::count(layout::kSplits, split) == 1);
    append(split, text.first, std::move(text.second));
  }
}

void RunLogs::add_lost_clients(RoundResult last) {
  std::erase_if(last.clients,
                [&](const ClientMetrics& client) { return !lost_.contains(client.split); });
  record_clients(last);
}

void RunLogs::add_diagnostics(const std::string& rows) {
  append(kDiagnosticsKey, kDiagnosticsHeader, rows);
}

void RunLogs::append(const std::string& key, std::string_view header, std::string rows) {
  const auto [file, is_new] =
      marked_files_.try_emplace(key, unfinished_ / name_of_marked_file(key), OutputFile::kEmpty,
                                key == kDiagnosticsKey ? Readers::kOwner : Readers::kUsual);
  if (is_new) rows.insert(0, header);
  file->second.write(rows);
  History::Mark& mark = history_.client_metrics[key];
  mark = mark.extended(rows);
}

void RunLogs::sync_marked_files() {
  for (auto& entry : marked_files_) entry.second.sync();
  if (!marked_files_.empty()) sync_folder(unfinished_);
}

void RunLogs::sync() {
  sync_marked_files();
  metrics_->sync();
  if (events_) events_->sync();
}

}  // namespace hansa::program
