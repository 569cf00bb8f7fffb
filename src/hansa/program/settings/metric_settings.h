// `evaluate.metrics`, and the keys that say how those read a model's outputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/data/federation.h"
#include "hansa/learning/pooled_metrics.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

struct MetricSettings {
  std::vector<std::string> names;
  learning::Reading reading;
  /// For messages.
  std::string place = "evaluate.metrics";
};

/// `evaluate` is the table of that name. Nothing, if it asks for no metric.
std::optional<MetricSettings> read_metric_settings(const Setting& evaluate);

/// `model`, which also reports those metrics. Throws a `ValueError` if they do not fit its outputs,
/// or if the labels in `data` that they will meet are those of a regression.
learning::Model with_metrics(const learning::Model& model, const MetricSettings& settings,
                             const data::Federation& data);

}  // namespace hansa::program
