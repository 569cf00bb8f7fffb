#include "hansa/report/results.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "hansa/base/file.h"
#include "hansa/data/csv_rows.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/run/csv_cells.h"
#include "hansa/run/layout.h"
#include "hansa/run/run_files.h"
#include "hansa/run/stored_run.h"

namespace hansa::report {
namespace {

namespace fs = std::filesystem;
namespace layout = program::layout;
using Row = std::vector<std::string>;

constexpr const char* kDivergedSuffix = " (diverged)";

/// Gives `take` the header and each row below it. A file that is still `growing` may end in part of
/// a row, which is left out.
void read_rows(const fs::path& path, bool growing,
               const std::function<void(const Row& header, const Row& row)>& take) {
  std::string text = read_small_file(path, limits::kDataFileBytes);
  if (growing) text.resize(text.rfind('\n') + 1);
  data::internal::in_file(path, [&] {
    data::internal::CsvRows rows(text, ',');
    Row header;
    if (rows.next(header) && (header.size() < 2 || header.front() != "round")) {
      throw ValueError("expected a header that starts with 'round,'");
    }
    for (Row row; rows.next(row);) {
      if (row.size() != header.size()) {
        throw ValueError("line {} has {} cells, and the header has {}", rows.line(), row.size(),
                         header.size());
      }
      with_context([&] { return fmt::format("line {}", rows.line()); }, [&] { take(header, row); });
    }
  });
}

double number_in(const Row& header, const Row& row, size_t column) {
  const std::string& cell = row[column];
  double value = NAN;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (!cell.empty() && (error != std::errc() || end != cell.data() + cell.size())) {
    throw ValueError("column {:?}: expected a number, got {:?}", header[column],
                     cell.substr(0, 40));
  }
  return value;
}

int64_t round_of(const Row& header, const Row& row) {
  const double round = number_in(header, row, 0);
  if (!(round >= 1 && round < 0x1p53)) throw ValueError("expected a round, got {}", round);
  return static_cast<int64_t>(round);
}

void read_metrics(const fs::path& path, RunResults& run) {
  run.columns["round"];
  read_rows(path, !run.is_finished, [&](const Row& header, const Row& row) {
    const int64_t expected = run.rounds() + 1;
    if (round_of(header, row) != expected) {
      throw ValueError("expected round {}, got {}", expected, row.front());
    }
    for (size_t column = 0; column < row.size(); ++column) {
      std::vector<double>& values = run.columns[header[column]];
      if (std::ssize(values) == expected) throw ValueError("two columns are {:?}", header[column]);
      values.push_back(number_in(header, row, column));
    }
  });
}

ClientScores read_scores(const fs::path& path, bool growing, std::optional<int64_t> best_round) {
  ClientScores scores;
  read_rows(path, growing, [&](const Row& header, const Row& row) {
    scores.metric = std::ranges::count(header, "accuracy") > 0 ? "accuracy" : "loss";
    const size_t column = std::ranges::find(header, scores.metric) - header.begin();
    if (column == header.size()) return;
    const int64_t round = round_of(header, row);
    if (scores.round == best_round && round != best_round) return;
    if (std::exchange(scores.round, round) != round) scores.entries.clear();
    // A client without examples has no score.
    if (const double value = number_in(header, row, column); std::isfinite(value)) {
      scores.entries.push_back({std::string(program::cell_text(row[1])), value});
    }
  });
  return scores;
}

/// Not set if there is no such run, or it has not done a round yet.
std::optional<RunResults> read_run(const fs::path& folder, bool finished) {
  const fs::path metrics = folder / (finished ? layout::kMetrics : layout::kUnfinishedMetrics);
  if (!fs::exists(metrics)) return std::nullopt;
  const fs::path files = finished ? folder : folder / layout::kUnfinished;
  RunResults run{.is_finished = finished, .record = program::read_run_record(files)};
  run.has_diverged = !finished && program::has_diverged(folder);
  run.is_edited = finished && run.record && run.record->files.contains(layout::kMetrics) &&
                  run.record->files.at(layout::kMetrics) != program::checksum_of(metrics);
  read_metrics(metrics, run);
  if (run.rounds() == 0) return std::nullopt;
  for (const char* split : layout::kSplits) {
    const fs::path file = files / layout::client_metrics(split);
    if (!fs::exists(file)) continue;
    ClientScores scores = read_scores(file, !finished, run.best_round());
    if (!scores.entries.empty()) run.clients[split] = std::move(scores);
  }
  return run;
}

/// `with_prefix` tells its points from those of other folders.
void add_sweep(const fs::path& folder, const std::vector<program::SweepPoint>& points,
               const std::string& name, bool with_prefix, std::vector<Group>& groups) {
  for (const program::SweepPoint& point : points) {
    Group group{.name = point.name.empty() ? name
                        : with_prefix      ? name + ": " + point.name
                                           : point.name};
    // They would spoil the others' mean.
    Group diverged{.name = group.name + kDivergedSuffix};
    for (const std::string& inner : point.folders) {
      std::optional<RunResults> run = read_run(folder / inner, false);
      if (!run) run = read_run(folder / inner, true);
      if (run) (run->has_diverged ? diverged : group).runs.push_back(std::move(*run));
    }
    if (!group.runs.empty()) groups.push_back(std::move(group));
    if (!diverged.runs.empty()) groups.push_back(std::move(diverged));
  }
}

/// The folders' own names or, if those clash, their paths as given.
std::vector<std::string> short_names(const std::vector<fs::path>& folders) {
  std::vector<std::string> names;
  names.reserve(folders.size());
  for (const fs::path& folder : folders) names.push_back(fs::weakly_canonical(folder).filename());
  if (std::set(names.begin(), names.end()).size() == names.size()) return names;
  return {folders.begin(), folders.end()};
}

}  // namespace

std::optional<int64_t> RunResults::best_round() const {
  if (!record || !record->best) return std::nullopt;
  return record->best->round;
}

std::vector<Group> read_results(const std::vector<fs::path>& folders) {
  const std::vector<std::string> names = short_names(folders);
  std::vector<Group> groups;
  for (size_t index = 0; index < folders.size(); ++index) {
    const fs::path& folder = folders[index];
    if (!fs::is_directory(folder)) throw ValueError("{}: there is no such folder", folder.string());
    const size_t before = groups.size();
    if (const auto points = program::read_sweep_record(folder)) {
      add_sweep(folder, *points, names[index], folders.size() > 1, groups);
    }
    if (auto run = read_run(folder, true)) groups.push_back({names[index], {std::move(*run)}});
    if (auto run = read_run(folder, false)) {
      const char* suffix = run->has_diverged ? kDivergedSuffix : " (unfinished)";
      groups.push_back({names[index] + suffix, {std::move(*run)}});
    }
    if (groups.size() == before) {
      throw ValueError(
          "{}: the folder has no results yet; name one that 'hansa train' or 'hansa sweep' wrote",
          folder.string());
    }
  }
  return groups;
}

}  // namespace hansa::report
