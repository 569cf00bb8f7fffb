#include "hansa/run/round_result.h"

#include <algorithm>

namespace hansa::program {

std::optional<double> Metrics::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries, name, &Metric::name);
  return found == entries.end() ? std::nullopt : found->value;
}

void Metrics::append(const Metrics& more, std::string_view prefix) {
  for (const Metric& metric : more.entries)
    entries.push_back({std::string(prefix) + metric.name, metric.value, metric.is_public});
}

}  // namespace hansa::program
