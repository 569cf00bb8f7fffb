// The `[model]` table of an experiment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/data/federation.h"
#include "hansa/learning/roles.h"
#include "hansa/learning/sequential.h"
#include "hansa/program/model_file.h"
#include "hansa/program/settings/label_settings.h"
#include "hansa/program/settings/metric_settings.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

struct ModelSettings {
  /// Whether the experiment has a model: layers, or a file.
  bool is_set() const { return !layers.empty() || file; }
  learning::Labels labels() const { return learning::definition_of(loss).labels; }

  std::vector<learning::LayerPtr> layers;
  /// For messages, where each layer was set, such as "mlp.toml:14". It may be left empty.
  std::vector<std::string> layer_sources;
  learning::Loss loss = learning::Loss::kSoftmaxCrossEntropy;
  learning::LossOptions loss_options;
  /// For messages.
  std::string loss_place = "model.loss";
  /// From `[train]`.
  std::optional<ClassWeightSettings> class_weight;
  /// The number of logits, if the last layer tells it without the data.
  std::optional<int64_t> classes;
  /// What `path` names. `loss` then tells only whether the labels are classes or numbers.
  std::optional<ModelFile> file;
  /// For messages, such as "mlp.toml:9: model.path".
  std::string file_place;
  /// A path.
  std::optional<Setting> initial_weights;
};

ModelSettings read_model_settings(const Setting& table);

/// The key `loss` of that table.
learning::Loss read_loss(const Setting& table);

/// Whether the data must give numbers for `loss`, rather than classes. `top` is the experiment's
/// file.
bool needs_numbers(learning::Loss loss, const Setting& top);

/// Throws a `ValueError` that names the line of a layer, or of the file, that does not fit the
/// data. With `metrics`, the model reports those too.
learning::Model make_model(const ModelSettings& settings, const data::Federation& data,
                           const std::optional<MetricSettings>& metrics = {});

/// The tensors that the arrays `local` and `frozen` of the table `train` name, by a tensor's name,
/// a layer's, or a pattern with `*`. Throws a `ValueError` for an item that names none.
learning::RoleRule read_roles(const Setting& train, const learning::Model& model);

}  // namespace hansa::program
