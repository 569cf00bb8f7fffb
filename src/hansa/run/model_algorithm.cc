#include "hansa/run/model_algorithm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hansa/base/suggest.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/pooled_metrics.h"
#include "hansa/tensor/convert.h"

namespace hansa::program {
namespace {

const learning::Model& model_of(const Setup& setup) {
  if (!setup.model) throw ValueError("this algorithm needs a [model]");
  return *setup.model;
}

void gather_scalars(const Value& value, const std::string& name, Metrics& found) {
  if (value.kind() == Value::Kind::kStruct) {
    for (size_t index = 0; index < value.size(); ++index)
      gather_scalars(value[index], value.name(index).empty() ? name : value.name(index), found);
    return;
  }
  const Tensor& tensor = value.tensor();
  if (!tensor.shape().is_scalar() || !is_real(tensor.dtype())) return;
  std::string unique = name;
  for (int count = 2; found[unique]; ++count) unique = fmt::format("{}_{}", name, count);
  found.entries.push_back({unique, number_of(value)});
}

}  // namespace

data::Batching evaluation_batching(const Setup& setup) {
  // Large enough for GEMM, and small enough for a convolution's cache.
  constexpr int64_t kUsual = 50;
  // A batch of sequences has a row for each token, and larger ones would have more padding.
  const bool has_tokens = setup.data.encoding.tokens.pads() && setup.work.batch_size > 0;
  return {.batch_size = has_tokens ? std::min(kUsual, setup.work.batch_size) : kUsual};
}

double number_of(const Value& scalar) {
  return dispatch(kRealTypes, scalar.tensor().dtype(),
                  [&]<typename T>() { return convert<double>(scalar.item<T>()); });
}

Metrics means_of(const Value& metrics) {
  Metrics means = measurements_of(metrics);
  std::erase_if(means.entries, [](const Metric& metric) { return metric.name == "examples"; });
  return means;
}

Metrics measurements_of(const Value& measurements) {
  Metrics found;
  gather_scalars(measurements, "aggregator", found);
  const bool is_empty = found["examples"] == 0.0;
  for (Metric& metric : found.entries) {
    const bool may_be_undefined =
        is_empty || std::ranges::count(learning::classification_metric_names(), metric.name) > 0;
    if (may_be_undefined && std::isnan(*metric.value)) metric.value.reset();
  }
  return found;
}

ModelAlgorithm::ModelAlgorithm(const Setup& setup, Ownership ownership)
    : setup_(setup),
      model_(model_of(setup)),
      measured_(*setup.measured_model),
      ownership_(std::move(ownership)) {
  if (ownership_.own_weights) own_models_.emplace(setup, *ownership_.own_weights);
}

std::vector<std::string> ModelAlgorithm::metric_names() const {
  std::vector<std::string> names;
  const Computation finalize =
      local_computation(learning::totals_type(measured_), measured_.finalize);
  for (const Field& field : finalize.type().result().fields()) {
    if (field.name != "examples") names.push_back(field.name);
  }
  return names;
}

Evaluation ModelAlgorithm::evaluate(const data::ClientDataPtr& clients, bool per_client,
                                    const CallOptions& call) {
  if (own_models_) {
    std::optional<Evaluation> own =
        own_models_->evaluate(state(), *client_states(), clients, per_client, call);
    if (own) return *std::move(own);
  }
  // The pieces of a test set are nobody's, though their ids may be those of clients.
  const bool is_nobodys = clients == setup_.data.test && !setup_.data.test_has_clients;
  return measure(model_weights(), clients, per_client, !is_nobodys && !own_models_, call);
}

Evaluation ModelAlgorithm::evaluate_untrained(const data::ClientDataPtr& clients) {
  const CallOptions call{.call_number = 0};
  return measure(setup_.runtime.run(local_computation(model_.initial_weights), std::nullopt, call),
                 clients, true, false, call);
}

Evaluation ModelAlgorithm::measure(const Value& weights, const data::ClientDataPtr& clients,
                                   bool per_client, bool own_states, const CallOptions& call) {
  ClientStateStore* const store = own_states ? client_states() : nullptr;
  std::optional<Computation>& evaluation =
      evaluations_[store != nullptr ? 1 : 0][per_client ? 1 : 0];
  if (!evaluation) {
    evaluation =
        learning::build_evaluation(measured_, {.per_client = per_client,
                                               .roles = store ? setup_.options.roles : nullptr,
                                               .pass = evaluation_pass_});
  }
  std::vector<size_t> everyone(clients->size());
  std::iota(everyone.begin(), everyone.end(), size_t{0});
  const Value batches = data::cohort_batches(clients, std::move(everyone), evaluation_batching_);
  std::vector<Value> arguments = {weights, batches};
  if (store != nullptr && evaluation->type().parameter()->size() == 3)
    arguments.push_back(store->cohort(batches.client_ids()));
  const Value output = setup_.runtime.run(*evaluation, Value::tuple(arguments), call);
  if (!per_client) return {means_of(output)};
  Evaluation result{means_of(output["metrics"])};
  for (size_t position = 0; position < batches.size(); ++position) {
    result.clients.push_back(
        {"", batches.client_ids()[position], measurements_of(output["clients"].client(position))});
  }
  return result;
}

Value ModelAlgorithm::weights() const {
  return named_weights(model_weights(), model_.weights, model_.weight_names);
}

void ModelAlgorithm::set_weights(const Value& named) {
  set_model_weights(weights_from_named(named, model_.weights, model_.weight_names));
}

Value named_weights(const Value& weights, const Type& type, const std::vector<std::string>& names) {
  const std::vector<Tensor> tensors = flatten(weights, type);
  std::vector<std::pair<std::string, Value>> fields;
  for (size_t index = 0; index < tensors.size(); ++index)
    fields.emplace_back(names[index], tensors[index]);
  return Value::structure(std::move(fields));
}

Value weights_from_named(const Value& named, const Type& type,
                         const std::vector<std::string>& names) {
  const std::vector<Type> types = type.leaves();
  std::vector<std::optional<Tensor>> given(names.size());
  for (size_t field = 0; field < named.size(); ++field) {
    const std::string& name = named.name(field);
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size())
      throw ValueError("the model has no tensor '{}'{}", name, suggest(name, names));
    if (type_of(named[field]) != types[index]) {
      throw ValueError("the tensor '{}' is {}, but the model's is {}", name, type_of(named[field]),
                       types[index]);
    }
    given[index] = named[field].tensor();
  }
  std::vector<Tensor> tensors;
  for (size_t index = 0; index < names.size(); ++index) {
    if (!given[index]) throw ValueError("the model's tensor '{}' is missing", names[index]);
    tensors.push_back(*given[index]);
  }
  return unflatten(tensors, type);
}

Value ModelAlgorithm::predict(const Value& features) {
  if (!model_.predict) {
    throw ValueError(
        "the model's file says nothing of how to predict, as that of a language model does not; "
        "load the run's weights into the model in Python, and call that");
  }
  if (!prediction_)
    prediction_ = local_computation(Type::tuple({model_.weights, model_.batch[0]}), model_.predict);
  return setup_.runtime.run(*prediction_, Value::tuple({model_weights(), features}));
}

}  // namespace hansa::program
