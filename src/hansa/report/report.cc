// The figures go into the page as JSON, and page.js draws them.
#include "hansa/report/report.h"

#include <report_page.h>

#include <algorithm>
#include <charconv>

#include "hansa/base/version.h"
#include "hansa/formats/json_file.h"
#include "hansa/report/statistics.h"

namespace hansa::report {
namespace {

using nlohmann::json;

/// Seven digits keep the page small.
double rounded(double value) {
  const std::string text = fmt::format("{:.7g}", value);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

json to_json(const std::vector<Point>& points) {
  json rows = json::array();
  for (const Point& point : points) {
    rows.push_back({rounded(point.round), rounded(point.seconds), rounded(point.bytes),
                    rounded(point.mean), rounded(point.low), rounded(point.high)});
  }
  return rows;
}

json to_json(const ClientSpread& spread) {
  json worst = json::array();
  for (const ClientScores::Entry& entry : spread.worst) {
    worst.push_back({{"id", entry.id}, {"value", entry.value}});
  }
  return {{"metric", spread.metric}, {"round", spread.round}, {"count", spread.count},
          {"mean", spread.mean},     {"worst", worst},        {"percentiles", spread.percentiles}};
}

json to_json(const program::LabelSurvey& survey) {
  json clients = json::array();
  for (const program::LabelSurvey::Client& client : survey.clients) {
    clients.push_back(
        {{"id", client.id}, {"examples", client.examples}, {"counts", client.counts}});
  }
  return {{"population", survey.population}, {"labels", survey.labels}, {"clients", clients}};
}

json settings_of(const Group& group) {
  if (!group.runs.front().record) return json::object();
  program::Identity settings = group.runs.front().record->identity;
  settings.erase(program::kTrainingData);
  settings.erase(program::kTestData);
  settings.erase(program::kWholeData);
  // A page is passed around, and whoever knows this seed can take the noise away.
  if (settings.contains("privacy.seed")) settings["privacy.seed"] = program::kHidden;
  std::vector<std::string> seeds;
  for (const RunResults& run : group.runs) {
    if (run.record && run.record->identity.contains("seed")) {
      seeds.push_back(run.record->identity.at("seed"));
    }
  }
  settings["seed"] = join(seeds);
  return settings;
}

/// That by which its runs chose their models; empty if they did not.
std::string best_column(const Group& group) {
  for (const RunResults& run : group.runs) {
    if (run.best_round()) return run.record->best->column;
  }
  return "";
}

json to_json(const Group& group, size_t most_points) {
  json metrics = json::object();
  for (const std::string& name : metric_names(group)) {
    if (const std::optional<FinalValue> last = final_value(group, name)) {
      metrics[name] = {{"round", last->round},
                       {"first_round", last->first_round},
                       {"count", last->spread.count},
                       {"mean", last->spread.mean},
                       {"deviation", last->spread.deviation},
                       {"points", to_json(curve(group, name, most_points))}};
    }
  }
  json clients = json::object();
  int64_t rounds = 0;
  for (const RunResults& run : group.runs) {
    rounds = std::max(rounds, run.rounds());
    for (const auto& split : run.clients) {
      if (clients.contains(split.first)) continue;
      if (const auto spread = client_spread(group, split.first)) {
        clients[split.first] = to_json(*spread);
      }
    }
  }
  return {{"name", group.name},
          {"runs", group.runs.size()},
          {"finished", std::ranges::all_of(group.runs,
                                           [](const RunResults& run) {
                                             return run.is_finished || run.has_diverged;
                                           })},
          {"rounds", rounds},
          {"best", best_column(group)},
          {"settings", settings_of(group)},
          {"metrics", metrics},
          {"clients", clients}};
}

json page_data(const std::vector<Group>& groups) {
  const size_t most_points = std::clamp<size_t>(4000 / std::max<size_t>(groups.size(), 1), 30, 400);
  json entries = json::array();
  json surveys = json::array();
  for (const Group& group : groups) {
    entries.push_back(to_json(group, most_points));
    const std::optional<program::RunRecord>& record = group.runs.front().record;
    if (!record || record->labels.labels.empty()) continue;
    const json survey = to_json(record->labels);
    const auto index = std::find(surveys.begin(), surveys.end(), survey) - surveys.begin();
    if (index == std::ssize(surveys)) surveys.push_back(survey);
    entries.back()["survey"] = index;
  }
  return {{"version", version()}, {"groups", entries}, {"surveys", surveys}};
}

/// Without a `<`, no text in it can end its element.
std::string script_safe(const std::string& text) {
  std::string safe;
  for (const char letter : text) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

void fill(std::string& page, std::string_view marker, std::string_view text) {
  page.replace(page.find(marker), marker.size(), text);
}

}  // namespace

std::string html_report(const std::vector<Group>& groups) {
  std::string page = kPageHtml;
  fill(page, "/* page.css */", kPageCss);
  fill(page, "/* page.js */", kPageJs);
  // It is the last, since users' text could hold a marker.
  fill(page, "/* data */", script_safe(json_text(page_data(groups))));
  return page;
}

std::string text_summary(const std::vector<Group>& groups) {
  size_t width = 0;
  for (const Group& group : groups) width = std::max(width, group.name.size());
  std::string text;
  for (const Group& group : groups) {
    std::string line = fmt::format("{:{}}", group.name, width);
    const bool tested = final_value(group, "test_loss").has_value();
    const std::string split = tested ? "test_" : "train_";
    const std::string best = best_column(group);
    std::vector<std::string> names = {split + "loss", split + "accuracy", "epsilon"};
    if (!best.empty() && std::ranges::count(names, best) == 0) names.insert(names.begin(), best);
    for (const std::string& name : names) {
      if (const std::optional<FinalValue> last = final_value(group, name)) {
        line += fmt::format("  {} {:#.4g}", name, last->spread.mean);
        if (last->spread.count > 1) line += fmt::format(" ± {:#.2g}", last->spread.deviation);
        // The others diverged, or have not got so far.
        if (last->spread.count < std::ssize(group.runs))
          line += fmt::format(" from {}", last->spread.count);
      }
    }
    if (const std::optional<FinalValue> kept = final_value(group, best)) {
      line += kept->first_round == kept->round
                  ? fmt::format("  best in round {}", kept->round)
                  : fmt::format("  best in rounds {} to {}", kept->first_round, kept->round);
    }
    text +=
        fmt::format("{}  ({} run{})\n", line, group.runs.size(), group.runs.size() == 1 ? "" : "s");
  }
  return text;
}

}  // namespace hansa::report
