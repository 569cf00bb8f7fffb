// The `[model]` table of an experiment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/data/federation.h"
#include "hansa/learning/roles.h"
#include "hansa/learning/sequential.h"
#include "hansa/program/setting.h"

namespace hansa::program {

struct ModelSettings {
  /// Empty if the experiment has no model.
  std::vector<learning::LayerPtr> layers;
  /// For messages, where each layer was set, such as "mlp.toml:14". It may be left empty.
  std::vector<std::string> layer_sources;
  learning::Loss loss = learning::Loss::kSoftmaxCrossEntropy;
  /// The number of logits, if the last layer tells it without the data.
  std::optional<int64_t> classes;
};

ModelSettings read_model_settings(const Setting& table);

/// Throws a `ValueError` that names the line of a layer that does not fit the data.
learning::Model make_model(const ModelSettings& settings, const data::Federation& data);

/// The tensors that the arrays `local` and `frozen` of the table `train` name, by a tensor's name,
/// a layer's, or a pattern with `*`. Throws a `ValueError` for an item that names none.
learning::RoleRule read_roles(const Setting& train, const learning::Model& model);

}  // namespace hansa::program
