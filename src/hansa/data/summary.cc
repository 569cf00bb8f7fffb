#include "hansa/data/summary.h"

#include <algorithm>

#include "hansa/base/interrupt.h"
#include "hansa/data/cells.h"
#include "hansa/formats/json_document.h"

namespace hansa::data {
namespace {

using Names = std::vector<std::string>;

/// How many clients, features and labels a person is shown.
constexpr size_t kShown = 12;

struct Totals {
  /// Of each client.
  std::vector<int64_t> sizes;
  int64_t examples = 0;
  LabelCounts labels;
};

/// Only the labels that are `classes` count.
Totals count(const ClientDataPtr& clients, const Names& classes,
             const std::function<void(size_t, int64_t, const LabelCounts&)>& visit = {}) {
  Totals totals;
  for (size_t client = 0; clients && client < clients->size(); ++client) {
    check_interruption();
    const Examples examples = clients->load(client);
    LabelCounts labels = count_labels(examples);
    labels.erase(labels.lower_bound(static_cast<int32_t>(classes.size())), labels.end());
    totals.examples += totals.sizes.emplace_back(examples.rows.shape()[0]);
    for (const auto& [label, number] : labels) totals.labels[label] += number;
    if (visit) visit(client, totals.sizes.back(), labels);
  }
  return totals;
}

std::string shortened(Names items) {
  const size_t hidden = items.size() - std::min(items.size(), kShown);
  items.resize(items.size() - hidden);
  return join(items) + (hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

std::string show(const LabelCounts& labels, const Names& classes) {
  std::vector<std::pair<int32_t, int64_t>> sorted(labels.begin(), labels.end());
  if (sorted.size() > kShown) {
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const auto& a, const auto& b) { return a.second > b.second; });
  }
  Names items;
  for (const auto& [label, number] : sorted) {
    items.push_back(fmt::format("{}: {}", internal::show_name(classes[label]), number));
  }
  return shortened(std::move(items));
}

std::string show(const Feature& feature) {
  if (feature.kind == Feature::Kind::kCategory) {
    return fmt::format("{} ({} categories)", internal::show_name(feature.name),
                       feature.categories.size());
  }
  return internal::show_name(feature.name) +
         (feature.shape.is_scalar() ? "" : " " + to_string(feature.shape)) +
         (feature.divisor == 1 ? "" : fmt::format(" / {}", feature.divisor));
}

std::string show(const Totals& totals, bool has_clients) {
  if (totals.sizes.empty()) return "none";
  return fmt::format("{} examples{}", totals.examples,
                     has_clients ? fmt::format(" of {} clients", totals.sizes.size()) : "");
}

std::string json_of(const std::string& text) {
  std::string quoted = hansa::internal::quote_json(text);
  if (quoted.empty())
    throw ValueError("JSON cannot hold {}, which is not UTF-8", internal::quote(text));
  return quoted;
}

std::string json_of(const LabelCounts& labels, const Names& quoted_classes) {
  Names items;
  for (const auto& [label, number] : labels) {
    items.push_back(fmt::format("{}: {}", quoted_classes[label], number));
  }
  return "{" + join(items) + "}";
}

}  // namespace

LabelCounts count_labels(const Examples& examples) {
  const Column* y = examples.table->find("y");
  LabelCounts counts;
  if (y == nullptr || !is_integer(y->values.dtype())) return counts;
  std::vector<double> labels(y->values.shape().slice(1).elements());
  for (const int64_t row : examples.rows.values<int64_t>()) {
    internal::numbers_at(*y, row, labels);
    for (const double label : labels) {
      if (label >= 0 && label <= INT32_MAX) ++counts[static_cast<int32_t>(label)];
    }
  }
  return counts;
}

void write_summary(const Federation& federation, std::ostream& out) {
  const Encoding& encoding = federation.encoding;
  std::string rows;
  Totals train = count(federation.train, federation.classes,
                       [&](size_t client, int64_t size, const LabelCounts& labels) {
                         if (client >= kShown) return;
                         const std::string row = fmt::format(
                             "{:<20} {:>8}  {}", internal::show_name(federation.train->id(client)),
                             size, show(labels, federation.classes));
                         rows += fmt::format("{}\n", internal::trim(row));
                       });
  const Totals test = count(federation.test, federation.classes);
  const Totals validation = count(federation.validation, federation.classes);
  std::vector<int64_t>& sizes = train.sizes;
  std::sort(sizes.begin(), sizes.end());
  const auto empty = std::count(sizes.begin(), sizes.end(), 0);
  Names features;
  for (const Feature& feature : encoding.features) features.push_back(show(feature));

  const auto line = [&](std::string_view name, const std::string& value) {
    out << fmt::format("{:<12}{}\n", name, value);
  };
  line("clients",
       fmt::format("{}{}", sizes.size(), empty > 0 ? fmt::format(" ({} empty)", empty) : ""));
  line("examples", fmt::format("{} (per client: least {}, median {}, most {})", train.examples,
                               sizes.front(), sizes[(sizes.size() - 1) / 2], sizes.back()));
  line("test", show(test, federation.test_has_clients));
  line("validation", show(validation, true));
  line("features", shortened(std::move(features)));
  line("batch", to_string(encoding.batch_type()));
  if (!encoding.weight_column.empty()) line("weight", internal::show_name(encoding.weight_column));
  if (encoding.targets && federation.classes.empty()) {
    Names targets;
    for (const std::string& name : encoding.label_columns())
      targets.push_back(internal::show_name(name));
    line("targets", shortened(std::move(targets)));
  } else if (federation.classes.empty()) {
    line("target", internal::show_name(encoding.label_column) + " (regression)");
  } else {
    line("classes", std::to_string(federation.classes.size()));
    line("labels", show(train.labels, federation.classes));
  }
  for (const std::string& warning : federation.warnings) line("warning", warning);
  out << fmt::format("\n{:<20} {:>8}{}\n", "client", "examples",
                     federation.classes.empty() ? "" : "  labels")
      << rows;
  if (sizes.size() > kShown)
    out << fmt::format("and {} more; --json lists all\n", sizes.size() - kShown);
}

void write_summary_json(const Federation& federation, std::ostream& out) {
  Names classes;
  for (const std::string& name : federation.classes) classes.push_back(json_of(name));
  Names features;
  for (const Feature& feature : federation.encoding.features)
    features.push_back(json_of(feature.name));
  std::string rows;
  const Totals train =
      count(federation.train, federation.classes,
            [&](size_t client, int64_t size, const LabelCounts& labels) {
              rows += fmt::format(R"({}    {{"id": {}, "examples": {}, "labels": {}}})",
                                  client == 0 ? "" : ",\n", json_of(federation.train->id(client)),
                                  size, json_of(labels, classes));
            });
  const Totals test = count(federation.test, federation.classes);
  const Totals validation = count(federation.validation, federation.classes);

  const auto field = [&](std::string_view name, const auto& value) {
    out << fmt::format("  \"{}\": {},\n", name, value);
  };
  out << "{\n";
  field("clients", train.sizes.size());
  field("examples", train.examples);
  field("test_clients", federation.test_has_clients ? test.sizes.size() : 0);
  field("test_examples", test.examples);
  field("validation_clients", validation.sizes.size());
  field("validation_examples", validation.examples);
  field("features", "[" + join(features) + "]");
  field("shape", to_string(federation.encoding.shape));
  if (const Encoding& own = federation.encoding;
      own.inputs || own.targets || !own.weight_column.empty())
    field("batch", json_of(to_string(own.batch_type())));
  field("classes", "[" + join(classes) + "]");
  field("labels", json_of(train.labels, classes));
  out << "  \"per_client\": [\n" << rows << "\n  ]\n}\n";
}

}  // namespace hansa::data
