#include "hansa/learning/pooled_metrics.h"

#include <algorithm>
#include <limits>

#include "hansa/learning/metric_defs.h"
#include "hansa/learning/model_parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/ranking.h"

namespace hansa::learning {
namespace {

using hansa::internal::ScoreCounts;

const MetricDef& def_of(const std::string& name) {
  return declared::named(metric_defs(), name, "metric");
}

std::string ranking_metrics() {
  std::string names;
  for (const MetricDef& def : metric_defs()) {
    if (def.ranks) names += (names.empty() ? "" : " and ") + def.declaration.name;
  }
  return names;
}

Symbol count_true(const Symbol& matrix, const Axes& axes = {0}) {
  return reduce_sum(cast(matrix, DType::kInt64), axes);
}

Symbols count_batch(const Decisions& batch) {
  return {{"hits", count_true(logical_and(batch.truth, batch.predicted))},
          {"predicted", count_true(batch.predicted)},
          {"actual", count_true(batch.truth)},
          {"counted", count_true(batch.counted)},
          {"not_numbers",
           count_true(logical_and(batch.counted, not_equal(batch.scores, batch.scores)), {})}};
}

Symbols named(const ScoreCounts& scores) {
  return {{"slots", scores.slots}, {"bins", scores.bins}};
}
ScoreCounts scores_in(const Symbols& totals) {
  return {totals["scores"]["slots"], totals["scores"]["bins"]};
}

Symbols finalize(const std::vector<MetricDef>& metrics, bool is_exclusive, const Symbols& totals) {
  const auto total = [&](const char* name) {
    return cast(totals["counts"][name], DType::kFloat64);
  };
  ClassTotals columns{total("hits"), total("predicted"), total("actual"), total("counted")};
  if (std::ranges::any_of(metrics, &MetricDef::ranks))
    columns.areas = hansa::internal::curve_areas(scores_in(totals), columns.hits.shape()[0]);
  const Symbol occurs = (is_exclusive ? columns.predicted + columns.actual : columns.counted) > 0;
  const Symbol undefined = scalar_like(columns.hits, std::numeric_limits<double>::quiet_NaN());
  std::vector<NamedSymbols> values;
  for (const MetricDef& metric : metrics) {
    const Symbol each = metric.of_classes(columns);
    const Symbol counts = logical_and(occurs, is_finite(each));
    const Symbol sum = reduce_sum(where(counts, each, scalar_like(each, 0)));
    const Symbol number = reduce_sum(cast(counts, DType::kFloat64));
    const Symbol mean = metric.ranks ? sum / number : divide_no_nan(sum, number);
    values.push_back({metric.declaration.name, where(total("not_numbers") > 0, undefined, mean)});
  }
  return Symbols::structure(std::move(values));
}

Symbols before_count(const Symbols& own, const Symbols& more) {
  const auto is_count = [](const std::string& name) {
    return name == "examples" || name == "num_examples";
  };
  Symbols all;
  for (const auto& [name, metric] : own.fields()) {
    if (!is_count(name)) all = leafwise::with_field(all, name, metric);
  }
  for (const auto& [name, metric] : more.fields()) all = leafwise::with_field(all, name, metric);
  for (const auto& [name, metric] : own.fields()) {
    if (is_count(name)) all = leafwise::with_field(all, name, metric);
  }
  return all;
}

}  // namespace

const std::vector<std::string>& classification_metric_names() {
  static const std::vector<std::string> names = declared::names_of(metric_defs());
  return names;
}

void check_classification_metric(const std::string& name) { def_of(name); }

PooledMetrics classification_metrics(const std::vector<std::string>& names, const Type& outputs,
                                     const Type& labels, const Reading& reading) {
  std::vector<MetricDef> metrics;
  metrics.reserve(names.size());
  for (const std::string& name : names) metrics.push_back(def_of(name));
  if (!outputs.is_tensor() || !labels.is_tensor()) {
    throw ValueError("the outputs and the labels must be one tensor each, but are {} and {}",
                     outputs, labels);
  }
  const bool ranks = std::ranges::any_of(metrics, &MetricDef::ranks);
  bool is_exclusive = false;
  const auto like_totals = [&](const Symbols& given, const Symbols& truth) {
    const Decisions batch = read_decisions(given, truth, reading);
    is_exclusive = batch.is_exclusive;
    Symbols totals = {{"counts", count_batch(batch)}};
    if (!ranks) return totals;
    const int64_t columns = batch.scores.shape()[1];
    if (columns > hansa::internal::kMostRankedColumns) {
      throw ValueError(
          "{} rank at most {} classes, but the model has {}; the other "
          "metrics have no limit",
          ranking_metrics(), hansa::internal::kMostRankedColumns, columns);
    }
    return leafwise::with_field(totals, "scores",
                                named(hansa::internal::no_scores(batch.scores.graph(), columns)));
  };
  PooledMetrics pooled{
      local_computation(Type::tuple({outputs, labels}), like_totals).type().result()};
  pooled.count = [=](const Symbols& totals, const Symbols& given, const Symbols& truth) {
    const Decisions batch = read_decisions(given, truth, reading);
    Symbols next = {{"counts", leafwise::add(totals["counts"], count_batch(batch))}};
    if (!ranks) return next;
    return leafwise::with_field(next, "scores",
                                named(hansa::internal::count_scores(scores_in(totals), batch.scores,
                                                                    batch.truth, batch.counted)));
  };
  pooled.finalize = [=](const Symbols& totals) { return finalize(metrics, is_exclusive, totals); };
  return pooled;
}

std::pair<Type, Type> outputs_and_labels(const Model& model) {
  if (!model.predict) {
    throw ValueError(
        "the model gives no single tensor of outputs to measure; name the metrics where you make "
        "the model, as in from_torch_module's metrics=");
  }
  const auto [x, y] = features_and_labels(model.batch);
  return {local_computation(Type::tuple({model.weights, model.batch[x]}), model.predict)
              .type()
              .result(),
          model.batch[y]};
}

Model with_metrics(const Model& model, const PooledMetrics& metrics) {
  Model measured = model;
  measured.initial_totals = [=](const GraphBuilder& graph) {
    return Symbols{{"own", model.initial_totals(graph)},
                   {"pooled", leafwise::zeros(graph, metrics.totals)}};
  };
  measured.forward = [=](const Symbols& weights, const Symbols& totals, const Symbols& batch,
                         bool training) {
    const auto [x, y] = features_and_labels(model.batch);
    BatchOutput output = model.forward(weights, totals["own"], batch, training);
    // The engine merges this with the forward pass, as far as the two compute the same.
    const Symbols outputs = model.predict(weights, batch[x]);
    output.totals = {{"own", output.totals},
                     {"pooled", metrics.count(totals["pooled"], outputs, batch[y])}};
    return output;
  };
  measured.finalize = [=](const Symbols& totals) {
    return before_count(model.finalize(totals["own"]), metrics.finalize(totals["pooled"]));
  };
  return measured;
}

}  // namespace hansa::learning
