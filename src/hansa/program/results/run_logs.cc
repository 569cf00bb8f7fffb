#include "hansa/program/results/run_logs.h"

#include <ostream>
#include <set>
#include <span>

#include "hansa/program/results/archive.h"
#include "hansa/program/results/csv_cells.h"
#include "hansa/program/results/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

bool starts_as_marked(const fs::path& path, const History::Mark& mark) {
  if (!fs::exists(path)) return false;
  InputFile file(path);
  if (file.size() < mark.bytes) return false;
  uint32_t checksum = 0;
  file.stream(mark.bytes,
              [&](std::string_view piece) { checksum = extend_checksum(checksum, piece); });
  return checksum == mark.checksum;
}

}  // namespace

RunLogs::RunLogs(const fs::path& folder, History history, const fs::path& source, bool with_events,
                 std::ostream& warnings)
    : unfinished_(folder / layout::kUnfinished), history_(std::move(history)) {
  std::string text = history_.rounds() > 0 ? header() : "";
  for (int64_t round = 1; round <= history_.rounds(); ++round) text += row(round);
  write_atomically(folder / layout::kUnfinishedMetrics, text);
  metrics_.emplace(folder / layout::kUnfinishedMetrics, OutputFile::kAppend);

  restore_client_metrics(source, warnings);
  for (const std::string& name : list_folder(unfinished_)) {
    if (EventFile::is_own_name(name)) fs::remove(unfinished_ / name);
  }
  if (with_events) events_.emplace(unfinished_);
  for (int64_t round = 1; round <= history_.rounds(); ++round) write_event(round);
}

void RunLogs::restore_client_metrics(const fs::path& source, std::ostream& warnings) {
  std::erase_if(history_.client_metrics, [&](const auto& entry) {
    const std::string name = layout::client_metrics(entry.first);
    if (starts_as_marked(source / name, entry.second)) return false;
    warnings << fmt::format(
        "warning: {} is not as the run left it, so a new one starts at round {}",
        (source / name).string(), history_.rounds() + 1);
    if (fs::exists(source / name)) {
      const fs::path kept =
          unfinished_.parent_path() / fmt::format("until-{}.{}", history_.rounds(), name);
      fs::copy_file(source / name, kept, fs::copy_options::overwrite_existing);
      warnings << fmt::format("; it is kept as {}", kept.string());
    }
    warnings << '\n';
    return true;
  });

  std::set<std::string> in_use;
  for (const auto& [split, mark] : history_.client_metrics) {
    const std::string name = layout::client_metrics(split);
    if (source != unfinished_) {
      fs::copy_file(source / name, unfinished_ / name, fs::copy_options::overwrite_existing);
    }
    fs::resize_file(unfinished_ / name, mark.bytes);
    client_metrics_.try_emplace(split, unfinished_ / name, OutputFile::kAppend);
    in_use.insert(name);
  }
  for (const std::string& name : list_folder(unfinished_)) {
    if (layout::is_client_metrics(name) && !in_use.contains(name)) fs::remove(unfinished_ / name);
  }
}

std::string RunLogs::header() const {
  std::string text = "round";
  for (const std::string& column : history_.columns) text += "," + header_cell(column);
  return text + "\n";
}

std::string RunLogs::row(int64_t round) const {
  const size_t width = history_.columns.size();
  const auto cells = std::span(history_.cells).subspan((round - 1) * width, width);
  std::string text = fmt::format("{},{:.6f}", round, cells.front().value_or(0));
  for (const std::optional<double>& cell : cells.subspan(1)) text += "," + number_cell(cell);
  return text + "\n";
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

void RunLogs::record(const RoundResult& result) {
  HANSA_CHECK(result.round == history_.rounds() + 1);
  std::vector<std::string> columns = {"seconds"};
  for (const Metric& metric : result.metrics.entries) columns.push_back(metric.name);
  if (result.round == 1) history_.columns = columns;
  if (columns != history_.columns) {
    throw ValueError("round {} has the metrics {}, but the rounds before it had {}", result.round,
                     join(columns), join(history_.columns));
  }
  history_.cells.emplace_back(result.seconds);
  for (const Metric& metric : result.metrics.entries) history_.cells.push_back(metric.value);
  history_.wall_times.push_back(wall_time());

  metrics_->write((result.round == 1 ? header() : "") + row(result.round));
  write_event(result.round);
  record_clients(result);
}

void RunLogs::record_clients(const RoundResult& result) {
  std::map<std::string, std::string> texts;
  for (const ClientMetrics& client : result.clients) {
    std::string& text = texts[client.split];
    if (!client_metrics_.contains(client.split)) {
      client_metrics_.try_emplace(client.split, unfinished_ / layout::client_metrics(client.split));
      text = "round,client" + header_cells(client.metrics) + "\n";
    }
    text +=
        fmt::format("{},{}{}\n", result.round, text_cell(client.id), number_cells(client.metrics));
  }
  for (const auto& [split, text] : texts) {
    client_metrics_.at(split).write(text);
    History::Mark& mark = history_.client_metrics[split];
    mark = {mark.bytes + std::ssize(text), extend_checksum(mark.checksum, text)};
  }
}

void RunLogs::sync_client_metrics() {
  for (auto& entry : client_metrics_) entry.second.sync();
  if (!client_metrics_.empty()) sync_folder(unfinished_);
}

void RunLogs::sync() {
  sync_client_metrics();
  metrics_->sync();
  if (events_) events_->sync();
}

}  // namespace hansa::program
