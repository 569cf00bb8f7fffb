#include "hansa/program/settings/model_settings.h"

#include <map>

#include "hansa/base/suggest.h"
#include "hansa/learning/class_weights.h"
#include "hansa/program/fit_model.h"
#include "hansa/program/settings/layer_settings.h"

namespace hansa::program {
namespace {

using learning::Labels;
using learning::Loss;
using learning::Role;

learning::Model stack_layers(const ModelSettings& settings, const Type& batch) {
  try {
    return learning::sequential_model(batch, settings.layers, settings.loss, settings.loss_options);
  } catch (ValueError& error) {
    for (size_t index = 0; index < settings.layer_sources.size(); ++index) {
      if (std::string_view(error.what()).starts_with(fmt::format("layers[{}] ", index))) {
        error.add_context(settings.layer_sources[index]);
        break;
      }
    }
    throw;
  }
}

ModelSettings read_from_file(const Setting& table) {
  for (const char* key : {"layers", "loss", "huber_delta"}) {
    if (const Setting* other = table.find(key))
      other->fail("the file in model.path has its own; remove one of the two keys");
  }
  const std::filesystem::path path = table["path"].path();
  ModelSettings model{.file_place = table["path"].place()};
  with_context([&] { return model.file_place; },
               [&] {
                 const ModelFile& file = model.file.emplace(read_model_file(path));
                 if (takes_numbers(file.model)) model.loss = Loss::kMeanSquaredError;
                 model.classes = count_logits(file.model);
               });
  return model;
}

learning::Model fit_file(const ModelSettings& settings, const learning::Model& model,
                         const data::Federation& data, const Type& batch) {
  if (settings.classes && *settings.classes < std::ssize(data.classes)) {
    throw ValueError("the model gives {} classes, but the data has {}", *settings.classes,
                     data.classes.size());
  }
  return fit_model(model, batch);
}

ModelSettings read_layers(const Setting& table) {
  ModelSettings model;
  model.loss = read_loss(table);
  if (const Setting* loss = table.find("loss")) model.loss_place = loss->place();
  if (const Setting* delta = table.find("huber_delta")) {
    if (model.loss != Loss::kHuber)
      delta->fail("it is for loss = \"huber\"; set that, or remove this key");
    model.loss_options.huber_delta = delta->number();
    if (delta->number() <= 0)
      delta->fail(fmt::format("expected a number above 0, got {}", delta->number()));
  }
  const Setting::Array& layers = table["layers"].items();
  if (layers.empty()) table["layers"].fail("expected at least one layer");
  for (const Setting& layer : layers) {
    model.layers.push_back(read_layer(layer));
    model.layer_sources.push_back(layer.origin().source);
  }
  const Setting* units = layers.back().find("units");
  if (units != nullptr && model.labels() == Labels::kClasses) model.classes = units->integer(1);
  return model;
}

learning::Model model_for(const Type& batch, const ModelSettings& settings,
                          const data::Federation& data,
                          const std::optional<MetricSettings>& metrics) {
  const auto measured = [&](const learning::Model& model) {
    return metrics ? with_metrics(model, *metrics, data) : model;
  };
  if (settings.file) {
    const learning::Model model = measured(settings.file->model);
    return with_context([&] { return settings.file_place; },
                        [&] { return fit_file(settings, model, data, batch); });
  }
  if (!batch[0].is_tensor() || !batch[1].is_tensor()) {
    throw ValueError(
        "model.layers take one input and one tensor of labels, but the examples are {}; list the "
        "columns in data.features and data.label_column, or use a model file",
        batch);
  }
  if (settings.labels() == Labels::kBinary)
    with_context([&] { return settings.loss_place; }, [&] { check_binary_labels(data); });
  const learning::Model model = stack_layers(settings, batch);
  const Shape output = learning::output_shape(batch[0].shape().slice(1), settings.layers);
  if (settings.labels() == Labels::kClasses && output[-1] < std::ssize(data.classes)) {
    throw ValueError("{}: the last layer gives {} classes, but the data has {}",
                     settings.layer_sources.empty() ? "model" : settings.layer_sources.back(),
                     output[-1], data.classes.size());
  }
  return measured(model);
}

}  // namespace

ModelSettings read_model_settings(const Setting& table) {
  table.allow_keys({"loss", "huber_delta", "layers", "path", "initial_weights"});
  ModelSettings model = table.find("path") != nullptr ? read_from_file(table) : read_layers(table);
  if (const Setting* weights = table.find("initial_weights")) {
    weights->path();
    model.initial_weights = *weights;
  }
  return model;
}

Loss read_loss(const Setting& table) {
  std::vector<std::string> names;
  for (const learning::LossDef& loss : learning::loss_defs()) names.push_back(loss.name);
  return learning::loss_defs()[table.get("loss", names.front()).choice(names)].loss;
}

bool needs_numbers(Loss loss, const Setting& top) {
  const Labels labels = learning::definition_of(loss).labels;
  if (labels != Labels::kBinary) return labels == Labels::kNumbers;
  // One column may hold names, such as yes and no.
  const Setting* data = top.find("data");
  const Setting* columns = data != nullptr ? data->find("label_column") : nullptr;
  return columns != nullptr && columns->is_array() && columns->items().size() > 1;
}

learning::Model make_model(const ModelSettings& settings, const data::Federation& data,
                           const std::optional<MetricSettings>& metrics) {
  const Type& batch = data.train->batch_type();
  if (!settings.class_weight) return model_for(batch, settings, data, metrics);
  const std::optional<ModelFile>& file = settings.file;
  const std::vector<float> weights =
      class_weights(*settings.class_weight, data, file ? file->model.ignored_label : std::nullopt);
  if (file && file->model.batch.size() < 3) {
    settings.class_weight->key.fail(
        "the model takes no weights for its examples; make it for batches of (x, y, w) or, in "
        "PyTorch, give its loss the classes' weights and remove this key");
  }
  return learning::with_class_weights(
      model_for(learning::with_weight_field(batch), settings, data, metrics), batch, weights);
}

learning::RoleRule read_roles(const Setting& train, const learning::Model& model) {
  std::map<std::string, Role> roles;
  for (const auto& [key, role] : {std::pair{"local", Role::kLocal}, {"frozen", Role::kFrozen}}) {
    const Setting* patterns = train.find(key);
    if (patterns == nullptr) continue;
    for (const Setting& pattern : patterns->items()) {
      const std::vector<std::string> names = learning::weights_matching(model, pattern.text());
      for (const std::string& name : names) {
        if (roles.emplace(name, role).first->second != role)
          pattern.fail(fmt::format("{} cannot be both local and frozen", name));
      }
      if (names.empty()) {
        pattern.fail(fmt::format("the model has no tensor or layer '{}'{}", pattern.text(),
                                 suggest(pattern.text(), model.weight_names)));
      }
    }
  }
  return [roles](const std::string& name, bool) {
    const auto found = roles.find(name);
    return found == roles.end() ? Role::kAveraged : found->second;
  };
}

}  // namespace hansa::program
