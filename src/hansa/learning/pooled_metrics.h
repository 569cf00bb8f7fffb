// Metrics of a whole set that are no means: totals that add over batches and clients, and then a
// final step. docs/metrics.md defines them.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "hansa/learning/decisions.h"
#include "hansa/learning/model.h"

namespace hansa::learning {

/// For outputs and labels of one type.
struct PooledMetrics {
  /// Tensors of known shapes, which start at zero.
  Type totals;
  /// The totals with a batch counted in.
  std::function<Symbols(const Symbols& totals, const Symbols& outputs, const Symbols& labels)>
      count;
  /// From totals to a struct of named metrics.
  std::function<Symbols(const Symbols& totals)> finalize;
};

/// "auroc", "average_precision", "precision", "recall" and "f1".
const std::vector<std::string>& classification_metric_names();
/// Throws a `ValueError`, which suggests the nearest, for any other name.
void check_classification_metric(const std::string& name);

/// Some of those, as float64 scalars. They share their totals. Throws a `ValueError` for any other
/// name, or unless the types are a classifier's.
PooledMetrics classification_metrics(const std::vector<std::string>& names, const Type& outputs,
                                     const Type& labels, const Reading& reading = {});

/// The types of what the model's `predict` gives, and of its labels. Throws a `ValueError` if it
/// has no `predict`.
std::pair<Type, Type> outputs_and_labels(const Model& model);

/// `model`, which also reports `metrics` of what its `predict` gives. They come before its count of
/// examples, and take the place of its own of the same names.
Model with_metrics(const Model& model, const PooledMetrics& metrics);

}  // namespace hansa::learning
