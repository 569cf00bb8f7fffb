#include "hansa/run/journal.h"

#include <charconv>
#include <cstring>
#include <string>

#include "hansa/base/error.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kHead = "HANSAMET\1\0\0\0"sv;
/// A checkpoint holds so many rounds itself, and so seldom waits for the disk twice.
constexpr int64_t kMostLatestRounds = 16;
constexpr size_t kCellBytes = 1 + sizeof(double);

void put_number(double number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

double number_at(const char* bytes) {
  double number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

std::optional<std::string> marked_start(const fs::path& path, const History::Mark& mark) {
  if (!mark.is_start_of(path)) return std::nullopt;
  std::string bytes(mark.bytes, '\0');
  InputFile(path).read(bytes.data(), bytes.size());
  return bytes;
}

History followed_by(const History& earlier, const History& latest) {
  History all = latest;
  all.cells.insert(all.cells.begin(), earlier.cells.begin(), earlier.cells.end());
  all.wall_times.insert(all.wall_times.begin(), earlier.wall_times.begin(),
                        earlier.wall_times.end());
  return all;
}

}  // namespace

fs::path journal_in(const fs::path& folder) {
  return folder / layout::kCheckpoints / layout::kJournal;
}

Journal::Journal(const fs::path& folder, const History& history, int64_t rounds)
    : path_(journal_in(folder)) {
  if (rounds > 0) {
    extend(history, rounds);
  } else if (fs::exists(path_)) {
    fs::remove(path_);
  }
}

void Journal::extend(const History& history, int64_t rounds) {
  std::string bytes(file_ ? "" : kHead);
  std::string text = file_ ? "" : history.csv_header();
  const size_t width = history.columns.size();
  for (int64_t index = mark_.rounds; index < rounds; ++index) {
    put_number(history.wall_times[index], bytes);
    for (size_t column = 0; column < width; ++column) {
      const std::optional<double>& cell = history.cells[index * width + column];
      bytes += cell ? '\1' : '\0';
      put_number(cell.value_or(0), bytes);
    }
    text += history.csv_row(index + 1);
  }
  if (file_) {
    file_->write(bytes);
    file_->sync();
  } else {
    make_folder(path_.parent_path());
    write_atomically(path_, bytes, Readers::kOwner);
    file_.emplace(path_, OutputFile::kAppend, Readers::kOwner);
  }
  mark_ = {rounds, mark_.journal.extended(bytes), mark_.metrics.extended(text)};
}

History Journal::take_older(const History& history) {
  if (history.rounds() - mark_.rounds > kMostLatestRounds) extend(history, history.rounds());
  return {history.columns,
          {history.cells.begin() + mark_.rounds * std::ssize(history.columns), history.cells.end()},
          {history.wall_times.begin() + mark_.rounds, history.wall_times.end()},
          history.client_metrics};
}

std::optional<History> history_from_journal(const fs::path& file, const JournalMark& mark,
                                            const History& latest) {
  if (mark.rounds == 0) return latest;
  const std::optional<std::string> bytes = marked_start(file, mark.journal);
  if (!bytes || !bytes->starts_with(kHead)) return std::nullopt;
  const size_t row_bytes = sizeof(double) + latest.columns.size() * kCellBytes;
  History earlier;
  for (size_t row = kHead.size(); row + row_bytes <= bytes->size(); row += row_bytes) {
    earlier.wall_times.push_back(number_at(&(*bytes)[row]));
    for (size_t at = row + sizeof(double); at < row + row_bytes; at += kCellBytes) {
      std::optional<double>& cell = earlier.cells.emplace_back();
      if ((*bytes)[at] != 0) cell = number_at(&(*bytes)[at + 1]);
    }
  }
  if (earlier.rounds() != mark.rounds) return std::nullopt;
  return followed_by(earlier, latest);
}

std::optional<History> history_from_metrics(const fs::path& file, const JournalMark& mark,
                                            const History& latest) {
  const std::optional<std::string> text = marked_start(file, mark.metrics);
  if (!text) return std::nullopt;
  const double time = latest.rounds() > 0 ? latest.wall_times.front() : wall_time();
  History earlier;
  // Each cell but the round's follows a comma, and each row ends in a line break.
  for (size_t at = latest.csv_header().size(); at < text->size(); ++at) {
    if ((*text)[at] == '\n') earlier.wall_times.push_back(time);
    if ((*text)[at] != ',') continue;
    std::optional<double>& cell = earlier.cells.emplace_back();
    double number = 0;
    if (std::from_chars(text->data() + at + 1, text->data() + text->size(), number).ec ==
        std::errc()) {
      cell = number;
    }
  }
  if (earlier.rounds() != mark.rounds ||
      earlier.cells.size() != earlier.wall_times.size() * latest.columns.size()) {
    return std::nullopt;
  }
  return followed_by(earlier, latest);
}

}  // namespace hansa::program
