#include "cli/printers/profile_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hansa/base/format.h"

namespace hansa::cli {
namespace {

using Level = Profile::Level;

constexpr size_t kMostOps = 30;

std::string row(std::string_view name, int64_t count, double seconds, double whole) {
  return fmt::format("{:>6.1f}% {:>10.1f} {:>10} {:>10.1f}  {}\n", 100 * seconds / whole,
                     1e3 * seconds, count, 1e6 * seconds / static_cast<double>(count), name);
}

std::string heading(std::string_view name) {
  return fmt::format("{:>7} {:>10} {:>10} {:>10}  {}\n", "share", "ms", "calls", "us each", name);
}

}  // namespace

std::string describe_profile(const Profile& profile) {
  std::vector<Profile::Total> totals = profile.totals();
  double elapsed = 0;
  double training = 0;
  double with_clients = 0;
  for (const Profile::Total& total : totals) {
    if (total.level == Level::kRound) elapsed += total.seconds;
    if (!total.name.starts_with("training")) continue;
    if (total.level == Level::kRound) training = total.seconds;
    if (total.level == Level::kStage && total.name.ends_with("clients"))
      with_clients += total.seconds;
  }
  if (training == 0) return "No round ran, so there is no profile\n";

  std::string text = "\n" + heading("stage, by the clock");
  for (const Profile::Total& total : totals) {
    const bool in_round = total.name.find(": ") != std::string::npos;
    if (total.level == Level::kStage && in_round)
      text += row(total.name, total.count, total.seconds, elapsed);
    if (total.level == Level::kRound)
      text += row(total.name + ": outside stages", total.count, total.own_seconds, elapsed);
  }
  text += fmt::format("Serial work is {:.2f}% of training\n", 100 * (1 - with_clients / training));

  std::erase_if(totals, [](const Profile::Total& total) { return total.level < Level::kClient; });
  std::ranges::stable_sort(totals, std::greater(), &Profile::Total::own_seconds);
  double busy = 0;
  for (const Profile::Total& total : totals) busy += total.own_seconds;
  totals.resize(std::min(totals.size(), kMostOps));
  text += "\n" + heading("op, summed over threads");
  for (const Profile::Total& total : totals) {
    const char* remark = total.level == Level::kClient ? ", outside ops (data, calls)" : "";
    text += row(total.name + remark, total.count, total.own_seconds, busy);
  }
  return text;
}

std::string chrome_trace(const Profile& profile) {
  constexpr const char* kLevels[] = {"round", "stage", "client", "op"};
  std::vector<std::string> events;
  for (const Profile::Span& span : profile.spans()) {
    events.push_back(fmt::format(
        R"({{"name":{},"cat":"{}","ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
        nlohmann::json(span.name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
        kLevels[static_cast<size_t>(span.level)], span.thread, 1e6 * span.start_seconds,
        1e6 * span.seconds));
  }
  return fmt::format("{{\"traceEvents\":[\n{}\n]}}\n", join(events, ",\n"));
}

}  // namespace hansa::cli
