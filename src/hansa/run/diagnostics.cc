#include "hansa/run/diagnostics.h"

#include <algorithm>

#include "hansa/base/format.h"
#include "hansa/run/csv_cells.h"

namespace hansa::program {
namespace {

std::string row(int64_t round, std::string_view split, const std::string& client_cell,
                const Metric& metric) {
  if (!metric.value) return "";
  return fmt::format("{},{},{},{},{}\n", round, split, client_cell, header_cell(metric.name),
                     number_cell(metric.value));
}

}  // namespace

RoundResult public_part(const RoundResult& result) {
  RoundResult shown{.round = result.round, .update_refused = result.update_refused};
  std::ranges::copy_if(result.metrics.entries, std::back_inserter(shown.metrics.entries),
                       &Metric::is_public);
  return shown;
}

std::string diagnostics_rows(const RoundResult& result) {
  std::string text = row(result.round, "", "", {"seconds", result.seconds});
  for (const Metric& metric : result.metrics.entries) {
    if (!metric.is_public) text += row(result.round, "", "", metric);
  }
  for (const std::string& id : result.rejected)
    text += row(result.round, "train", text_cell(id), {"rejected", 1});
  for (const ClientMetrics& client : result.clients) {
    for (const Metric& metric : client.metrics.entries)
      text += row(result.round, client.split, text_cell(client.id), metric);
  }
  return text;
}

std::string diagnostics_rows(const LabelSurvey& survey) {
  std::string text;
  for (const LabelSurvey::Client& client : survey.clients) {
    for (size_t label = 0; label < client.counts.size(); ++label)
      text += row(0, "labels", text_cell(client.id), {survey.labels[label], client.counts[label]});
  }
  return text;
}

}  // namespace hansa::program
