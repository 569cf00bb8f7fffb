#include "hansa/report/statistics.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace hansa::report {
namespace {

int64_t most_rounds(const Group& group) {
  int64_t rounds = 0;
  for (const RunResults& run : group.runs) rounds = std::max(rounds, run.rounds());
  return rounds;
}

Spread spread_at(const Group& group, const std::string& metric, int64_t round) {
  std::vector<double> values;
  for (const RunResults& run : group.runs) {
    const auto column = run.columns.find(metric);
    if (column != run.columns.end() && round <= run.rounds()) {
      values.push_back(column->second[round - 1]);
    }
  }
  return spread_of(values);
}

bool keeps_best(const Group& group) {
  return std::ranges::any_of(group.runs,
                             [](const RunResults& run) { return run.best_round().has_value(); });
}

std::optional<FinalValue> value_of_best_models(const Group& group, const std::string& metric) {
  FinalValue found{.first_round = most_rounds(group)};
  std::vector<double> values;
  for (const RunResults& run : group.runs) {
    const auto column = run.columns.find(metric);
    if (column == run.columns.end() || !run.is_finished) continue;
    const int64_t round =
        metric == "epsilon" ? run.rounds() : run.best_round().value_or(run.rounds());
    if (round < 1 || round > run.rounds() || !std::isfinite(column->second[round - 1])) continue;
    values.push_back(column->second[round - 1]);
    found.round = std::max(found.round, round);
    found.first_round = std::min(found.first_round, round);
  }
  if (values.empty()) return std::nullopt;
  found.spread = spread_of(values);
  return found;
}

Point merge(std::span<const Point> points) {
  Point merged{.low = points.front().low, .high = points.front().high};
  const double share = 1 / static_cast<double>(points.size());
  for (const Point& point : points) {
    merged.round += share * point.round;
    merged.seconds += share * point.seconds;
    merged.bytes += share * point.bytes;
    merged.mean += share * point.mean;
    merged.low = std::min(merged.low, point.low);
    merged.high = std::max(merged.high, point.high);
  }
  return merged;
}

std::vector<Point> thin_out(std::vector<Point> points, size_t most) {
  if (points.size() <= most) return points;
  const auto inner = std::span<const Point>(points).subspan(1, points.size() - 2);
  const size_t parts = most - 2;
  std::vector<Point> fewer = {points.front()};
  for (size_t part = 0; part < parts; ++part) {
    const size_t from = part * inner.size() / parts;
    fewer.push_back(merge(inner.subspan(from, (part + 1) * inner.size() / parts - from)));
  }
  fewer.push_back(points.back());
  return fewer;
}

}  // namespace

Spread spread_of(std::span<const double> values) {
  Spread spread;
  double squares = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const double step = value - spread.mean;
    spread.mean += step / static_cast<double>(++spread.count);
    squares += step * (value - spread.mean);
  }
  if (spread.count > 1)
    spread.deviation = std::sqrt(squares / static_cast<double>(spread.count - 1));
  return spread;
}

std::vector<std::string> metric_names(const Group& group) {
  std::set<std::string> names;
  for (const RunResults& run : group.runs) {
    for (const auto& column : run.columns) names.insert(column.first);
  }
  names.erase("round");
  return {names.begin(), names.end()};
}

std::optional<FinalValue> final_value(const Group& group, const std::string& metric) {
  if (keeps_best(group)) return value_of_best_models(group, metric);
  for (int64_t round = most_rounds(group); round > 0; --round) {
    if (const Spread spread = spread_at(group, metric, round); spread.count > 0) {
      return FinalValue{round, spread, round};
    }
  }
  return std::nullopt;
}

std::vector<Point> curve(const Group& group, const std::string& metric, size_t most) {
  std::vector<Point> points;
  double seconds = 0;
  double bytes = 0;
  const int64_t rounds = most_rounds(group);
  for (int64_t round = 1; round <= rounds; ++round) {
    seconds += spread_at(group, "seconds", round).mean;
    bytes += spread_at(group, "bytes_up", round).mean + spread_at(group, "bytes_down", round).mean;
    if (const Spread at = spread_at(group, metric, round); at.count > 0) {
      points.push_back({static_cast<double>(round), seconds, bytes, at.mean, at.mean - at.deviation,
                        at.mean + at.deviation});
    }
  }
  return thin_out(std::move(points), most);
}

std::optional<ClientSpread> client_spread(const Group& group, const std::string& split) {
  constexpr size_t kWorstListed = 5;
  const bool of_best = keeps_best(group);
  ClientSpread spread;
  std::vector<const ClientScores::Entry*> entries;
  for (const RunResults& run : group.runs) {
    const auto found = run.clients.find(split);
    if (found == run.clients.end()) continue;
    const ClientScores& scores = found->second;
    if (of_best ? !run.is_finished : scores.round < spread.round) continue;
    if (!of_best && scores.round > spread.round) entries.clear();
    spread.metric = scores.metric;
    spread.round = std::max(spread.round, scores.round);
    for (const ClientScores::Entry& entry : scores.entries) entries.push_back(&entry);
  }
  if (entries.empty()) return std::nullopt;

  std::ranges::stable_sort(entries, {}, &ClientScores::Entry::value);
  spread.count = std::ssize(entries);
  for (const auto* entry : entries) spread.mean += entry->value / static_cast<double>(spread.count);
  for (int64_t percent = 0; percent <= 100; ++percent) {
    const int64_t place = percent * (spread.count - 1);
    spread.percentiles.push_back(std::lerp(entries[place / 100]->value,
                                           entries[(place + 99) / 100]->value,
                                           static_cast<double>(place % 100) / 100));
  }
  if (spread.metric == "loss") std::ranges::reverse(entries);
  entries.resize(std::min(entries.size(), kWorstListed));
  for (const auto* entry : entries) spread.worst.push_back(*entry);
  return spread;
}

}  // namespace hansa::report
