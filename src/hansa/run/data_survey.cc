#include "hansa/run/data_survey.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <set>

#include "hansa/base/random.h"
#include "hansa/data/cells.h"
#include "hansa/data/remote_clients.h"
#include "hansa/run/digest.h"

namespace hansa::program {
namespace {

/// The order is random, since a sorted population's first clients are all alike.
void visit_sample(const data::ClientData& clients, size_t most,
                  const std::function<void(size_t client, const data::Examples&)>& visit) {
  constexpr size_t kMostBytes = size_t{64} << 20;
  Random random(0);
  std::set<size_t> seen;
  for (size_t bytes = 0; seen.size() < std::min(most, clients.size()) && bytes < kMostBytes;) {
    const size_t client = random.below(clients.size());
    if (!seen.insert(client).second) continue;
    const data::Examples examples = clients.load(client);
    for (const data::Column& column : examples.table->columns()) {
      bytes += examples.rows.size() * data::row_bytes(column.values);
    }
    visit(client, examples);
  }
}

/// Without the padding of sequences.
std::vector<double> targets_of(const data::Examples& examples) {
  std::vector<double> targets;
  const data::Column& y = (*examples.table)["y"];
  const bool are_classes = !is_floating(y.values.dtype());
  std::vector<double> values(y.values.shape().slice(1).elements());
  for (const int64_t row : examples.rows.values<int64_t>()) {
    data::internal::numbers_at(y, row, values);
    std::ranges::copy_if(values, std::back_inserter(targets), [&](double value) {
      return are_classes ? value >= 0 : std::isfinite(value);
    });
  }
  return targets;
}

using Targets = std::vector<std::vector<double>>;
/// From a target to its place among the labels.
using Binning = std::function<size_t(double)>;

Binning name_ranges(const Targets& targets, std::vector<std::string>& labels) {
  constexpr size_t kRanges = 10;
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  for (const std::vector<double>& values : targets) {
    for (const double value : values) {
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  const size_t ranges = most > least ? kRanges : most == least ? 1 : 0;
  const double width = (most - least) / kRanges;
  for (size_t range = 0; range < ranges; ++range) {
    const double from = least + width * static_cast<double>(range);
    labels.push_back(fmt::format("{:.4g} to {:.4g}", from, from + width));
  }
  return [=](double value) {
    return value == most ? ranges - 1
                         : std::min(ranges - 1, static_cast<size_t>((value - least) / width));
  };
}

Binning name_classes(const Targets& targets, const std::vector<std::string>& classes,
                     std::vector<std::string>& labels) {
  constexpr size_t kMostLabels = 12;
  std::map<double, int64_t> counts;
  for (const std::vector<double>& values : targets) {
    for (const double label : values) ++counts[label];
  }
  std::vector<double> named;
  named.reserve(counts.size());
  for (const auto& entry : counts) named.push_back(entry.first);
  if (named.size() > kMostLabels) {
    std::ranges::stable_sort(named, std::greater(), [&](double label) { return counts[label]; });
    named.resize(kMostLabels - 1);
    std::ranges::sort(named);
  }
  for (const double label : named) {
    const auto number = static_cast<size_t>(label);
    labels.push_back(number < classes.size() ? classes[number] : std::to_string(number));
  }
  if (named.size() < counts.size()) {
    labels.push_back(fmt::format("{} others", counts.size() - named.size()));
  }
  return
      [named](double label) -> size_t { return std::ranges::find(named, label) - named.begin(); };
}

}  // namespace

Fingerprint fingerprint(const data::ClientDataPtr& clients) {
  if (!clients) return {};
  if (const auto* remote = dynamic_cast<const data::internal::RemoteClients*>(clients.get()))
    return {remote->fingerprint()};
  uint64_t digest = derive_key(clients->size(), to_string(clients->batch_type()));
  size_t visited = 0;
  visit_sample(*clients, 5000, [&](size_t client, const data::Examples& examples) {
    digest = extend_digest(digest, clients->id(client), examples);
    ++visited;
  });
  return {fmt::format("{:016x}", digest), visited == clients->size()};
}

LabelSurvey survey_labels(const data::Federation& data) {
  LabelSurvey survey{.population = static_cast<int64_t>(data.train->size())};
  const std::vector<Field>& fields = data.train->batch_type().fields();
  const auto y = std::ranges::find(fields, "y", &Field::name);
  if (y == fields.end() || !y->type.is_tensor() || y->type.dtype() == DType::kString) return survey;
  // Values that mean different things have no one distribution.
  const bool has_classes = is_integer(y->type.dtype()) && !data.classes.empty();
  if (y->type.shape().slice(1).elements() != 1 && !has_classes) return survey;
  Targets targets;
  visit_sample(*data.train, 200, [&](size_t client, const data::Examples& examples) {
    survey.clients.push_back({data.train->id(client), static_cast<int64_t>(examples.rows.size())});
    targets.push_back(targets_of(examples));
  });
  const Binning place = is_floating(y->type.dtype())
                            ? name_ranges(targets, survey.labels)
                            : name_classes(targets, data.classes, survey.labels);
  for (size_t index = 0; index < targets.size(); ++index) {
    std::vector<int64_t>& counts = survey.clients[index].counts;
    counts.resize(survey.labels.size());
    for (const double target : targets[index]) ++counts[place(target)];
  }
  return survey;
}

}  // namespace hansa::program
