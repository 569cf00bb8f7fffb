#include <algorithm>
#include <cmath>
#include <numeric>

#include "hansa/formats/event_format.h"
#include "hansa/formats/wire/event.pb.h"
#include "hansa/formats/wire/message.h"

namespace hansa {
namespace {

void count_values(std::vector<double> values, wire::Event::Histogram& histogram) {
  constexpr int kBuckets = 30;
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return;
  std::ranges::sort(values);
  histogram.set_least(values.front());
  histogram.set_most(values.back());
  histogram.set_count(static_cast<double>(values.size()));
  histogram.set_sum(std::accumulate(values.begin(), values.end(), 0.0));
  histogram.set_sum_of_squares(
      std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  auto counted = values.begin();
  for (int bucket = 1; counted != values.end(); ++bucket) {
    const double edge = std::lerp(values.front(), values.back(), 1.0 * bucket / kBuckets);
    const auto beyond = std::upper_bound(counted, values.end(), edge);
    histogram.add_upper_edges(edge);
    histogram.add_counts(static_cast<double>(beyond - counted));
    counted = beyond;
  }
}

}  // namespace

std::string serialize_first_event(double wall_time) {
  wire::Event message;
  message.set_wall_time(wall_time);
  message.set_file_version("brain.Event:2");
  return wire::serialize(message);
}

std::string serialize_event(const Event& event) {
  wire::Event message;
  message.set_wall_time(event.wall_time);
  message.set_step(event.step);
  const auto add = [summary = message.mutable_summary()](const std::string& tag) {
    wire::Event::Entry* entry = summary->add_entries();
    entry->set_tag(tag);
    return entry;
  };
  for (const auto& [tag, value] : event.scalars) add(tag)->set_scalar(static_cast<float>(value));
  for (const auto& [tag, values] : event.histograms) {
    count_values(values, *add(tag)->mutable_histogram());
  }
  return wire::serialize(message);
}

}  // namespace hansa
