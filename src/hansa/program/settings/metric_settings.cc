#include "hansa/program/settings/metric_settings.h"

#include <algorithm>
#include <cmath>

#include "hansa/data/remote_clients.h"

namespace hansa::program {
namespace {

void check_labels_are_binary(const data::ClientData& clients) {
  const size_t labels = clients.batch_type()[0].leaf_count();
  for (size_t client = 0; client < clients.size(); ++client) {
    const DatasetPtr batches = data::make_batches(clients.load(client), {.batch_size = 1024});
    const std::unique_ptr<Iterator> iterator = batches->iterate();
    for (std::vector<Tensor> batch; iterator->next(batch);) {
      const auto is_no_class = [](float label) { return label > 1 || std::floor(label) < label; };
      if (std::ranges::any_of(batch[labels].values<float>(), is_no_class)) {
        throw ValueError(
            "these metrics are for a classifier, but the labels are numbers other than 0 and 1, as "
            "in a regression; remove this key");
      }
    }
  }
}

/// A model file does not say whether its labels of float32 are classes, so the labels must.
void check_labels(const data::Federation& data) {
  if (data.train->batch_type()[1].leaves().front().dtype() != DType::kFloat32) return;
  const data::ClientDataPtr& clients = data.test         ? data.test
                                       : data.validation ? data.validation
                                                         : data.train;
  if (dynamic_cast<const data::internal::RemoteClients*>(clients.get()) == nullptr)
    check_labels_are_binary(*clients);
}

}  // namespace

std::optional<MetricSettings> read_metric_settings(const Setting& evaluate) {
  MetricSettings settings;
  if (const Setting* metrics = evaluate.find("metrics")) {
    settings.place = metrics->place();
    const std::vector<std::string>& known = learning::classification_metric_names();
    for (const Setting& item : metrics->items()) {
      if (item.text() == "loss" || item.text() == "accuracy")
        item.fail("the model's own metrics are always reported; remove this item");
      const std::string& name = known[item.choice(known)];
      if (std::ranges::count(settings.names, name) > 0) item.fail("it is listed twice");
      settings.names.push_back(name);
    }
  }
  for (const char* key : {"threshold", "outputs"}) {
    if (const Setting* entry = evaluate.find(key); entry != nullptr && settings.names.empty())
      entry->fail("it is for evaluate.metrics, which lists none; list some, or remove this key");
  }
  if (settings.names.empty()) return std::nullopt;
  if (const Setting* threshold = evaluate.find("threshold")) {
    const double number = threshold->number();
    if (number <= 0 || number >= 1)
      threshold->fail(fmt::format("expected a probability above 0 and below 1, got {}", number));
    settings.reading.threshold = number;
  }
  if (const Setting* outputs = evaluate.find("outputs"))
    settings.reading.probabilities = outputs->choice({"logits", "probabilities"}) == 1;
  return settings;
}

learning::Model with_metrics(const learning::Model& model, const MetricSettings& settings,
                             const data::Federation& data) {
  learning::Reading reading = settings.reading;
  if (!reading.ignored) reading.ignored = model.ignored_label;
  return with_context([&] { return settings.place; },
                      [&] {
                        const auto [outputs, labels] = learning::outputs_and_labels(model);
                        const learning::PooledMetrics metrics = learning::classification_metrics(
                            settings.names, outputs, labels, reading);
                        check_labels(data);
                        return learning::with_metrics(model, metrics);
                      });
}

}  // namespace hansa::program
