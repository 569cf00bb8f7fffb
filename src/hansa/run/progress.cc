#include "hansa/run/progress.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <span>

#include "hansa/base/format.h"
#include "hansa/data/cells.h"

namespace hansa::program {
namespace {

constexpr double kSecondsBetweenLines = 5;
constexpr double kSecondsBetweenRedraws = 0.1;
constexpr size_t kMostIdsListed = 20;
constexpr int64_t kMostEmptyRoundsTold = 5;

std::string describe(std::string_view split, const Metrics& metrics) {
  const std::optional<double> loss = metrics[fmt::format("{}_loss", split)];
  const std::optional<double> accuracy = metrics[fmt::format("{}_accuracy", split)];
  if (!loss) return "";
  if (accuracy && std::isnan(*accuracy)) return fmt::format("  {} no examples", split);
  return fmt::format("  {} loss {:.4g}{}", split, *loss,
                     accuracy ? fmt::format(" accuracy {:.2f}%", 100 * *accuracy) : "");
}

}  // namespace

std::string format_duration(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f}s", seconds);
  const int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string Progress::time_left(double rounds_done, double elapsed) const {
  const double rounds_left = static_cast<double>(rounds_) - rounds_done;
  return format_duration(elapsed / (rounds_done - static_cast<double>(rounds_before_)) *
                         rounds_left) +
         " left";
}

void Progress::clients_done(size_t done, size_t total, double elapsed) {
  if (!live_ || done == 0) return;
  if (live_line_at_ && elapsed - *live_line_at_ < kSecondsBetweenRedraws) return;
  const double rounds_done =
      static_cast<double>(rounds_done_) + static_cast<double>(done) / static_cast<double>(total);
  erase_live_line();
  out_ << fmt::format("round {}/{}  client {}/{}  {}", rounds_done_ + 1, rounds_, done, total,
                      time_left(rounds_done, elapsed))
       << std::flush;
  live_line_at_ = elapsed;
}

void Progress::round_done(const RoundResult& result, double elapsed, bool stops_early) {
  rounds_done_ = result.round;
  warn(result);
  const bool last = result.round == rounds_ || stops_early;
  const bool due = elapsed - last_line_at_ >= kSecondsBetweenLines;
  const bool evaluated = result.metrics["test_loss"] || result.metrics["validation_loss"];
  if (result.round > rounds_before_ + 1 && !last && !evaluated && !due) return;
  erase_live_line();
  const std::string time = last ? "took " + format_duration(elapsed)
                                : time_left(static_cast<double>(result.round), elapsed);
  const std::optional<double> epsilon = result.metrics["epsilon"];
  out_ << fmt::format("round {}/{}{}{}{}{}{}\n", result.round, rounds_,
                      describe("train", result.metrics), describe("test", result.metrics),
                      describe("validation", result.metrics),
                      epsilon ? fmt::format("  epsilon {:.4g}", *epsilon) : "",
                      tells_times_ ? "  " + time : "")
       << std::flush;
  last_line_at_ = elapsed;
}

void Progress::warn(const RoundResult& result) {
  // A rejected client's examples do not count, although it brought them.
  const bool tell_empty =
      result.empty && result.rejected.empty() && ++empty_rounds_ <= kMostEmptyRoundsTold;
  if (result.rejected.empty() && !result.update_refused && !tell_empty) return;
  erase_live_line();
  if (tell_empty) {
    warnings_ << fmt::format("warning: round {}: no client brought an example{}\n", result.round,
                             empty_rounds_ < kMostEmptyRoundsTold
                                 ? ""
                                 : "; from now on, only the column 'degenerate' shows such rounds");
  }
  if (const size_t count = result.rejected.size(); count > 0) {
    const size_t listed = std::min(count, kMostIdsListed);
    std::vector<std::string> shown;
    for (const std::string& id : std::span(result.rejected).first(listed))
      shown.push_back(data::internal::show_name(id));
    warnings_ << fmt::format(
        "warning: round {}: non-finite update from client{} {}{}, given weight zero; "
        "is the client learning rate too high?\n",
        result.round, count == 1 ? "" : "s", join(shown),
        listed < count ? fmt::format(" and {} more", count - listed) : "");
  }
  if (result.update_refused) {
    warnings_ << fmt::format(
        "warning: round {}: non-finite server update, so the model stays as it was; "
        "is the server learning rate too high?\n",
        result.round);
  }
  warnings_.flush();
}

void Progress::erase_live_line() {
  if (live_line_at_) out_ << "\r\x1b[K" << std::flush;
  live_line_at_.reset();
}

}  // namespace hansa::program
