#include "hansa/run/running_process.h"

#include <cmath>
#include <utility>

#include "hansa/run/model_algorithm.h"
#include "hansa/run/privacy_check.h"

namespace hansa::program {
namespace {

/// Null if there is no such field, at any step.
const Value* find(const Value* value, std::initializer_list<std::string_view> path) {
  for (const std::string_view name : path) {
    if (value == nullptr || value->kind() != Value::Kind::kStruct) return nullptr;
    const Value& whole = *std::exchange(value, nullptr);
    for (size_t index = 0; index < whole.size(); ++index) {
      if (whole.name(index) == name) value = &whole[index];
    }
  }
  return value;
}

/// The counts have columns of their own, under the same names for all front ends.
std::optional<double> take_examples(Metrics& metrics) {
  const std::optional<double> examples =
      metrics["examples"] ? metrics["examples"] : metrics["num_examples"];
  std::erase_if(metrics.entries, [](const Metric& metric) {
    return metric.name == "examples" || metric.name == "num_examples" ||
           metric.name == "num_batches";
  });
  for (Metric& metric : metrics.entries) {
    if (examples == 0.0 && metric.value && std::isnan(*metric.value)) metric.value.reset();
  }
  return examples;
}

void add_reports(const Value& reports, RoundResult& result) {
  for (size_t position = 0; position < reports.size(); ++position) {
    const Value report = reports.client(position);
    const std::string& id = reports.client_ids()[position];
    const Value* rejected = find(&report, {"rejected"});
    if (rejected != nullptr && rejected->item<bool>()) result.rejected.push_back(id);
    if (const Value* metrics = find(&report, {"metrics"}))
      result.clients.push_back({"train", id, measurements_of(*metrics)});
  }
}

}  // namespace

RunningProcess::RunningProcess(const Setup& setup, learning::LearningProcess process,
                               bool is_checked)
    : setup_(setup),
      process_(std::move(process)),
      state_(setup.runtime.run(process_.initialize, std::nullopt, {.call_number = 0})) {
  if (setup.privacy && !is_checked) check_private(setup, process_);
  if (!process_.initial_client_state) return;
  // With so few states in memory, most would come from the file anyway.
  constexpr int64_t kFewestInMemory = 16;
  ClientStoreOptions options;
  if (bytes_of(process_.initial_client_state->type().result()) >
      options.memory_bytes / kFewestInMemory)
    options.memory_bytes = 0;
  store_.emplace(setup.runtime.run(*process_.initial_client_state), options);
}

RoundResult RunningProcess::next(const Value& client_data, const Metrics& cohort,
                                 const CallOptions& call) {
  std::vector<Value> arguments = {state_, client_data};
  CallOptions options = call;
  if (store_) {
    store_->discard();
    arguments.push_back(store_->cohort(client_data.client_ids()));
    options.sinks["client_state"] = store_->sink();
  }
  const Value output = setup_.runtime.run(process_.next, Value::tuple(arguments), options);
  if (store_) store_->commit();
  state_ = output["state"];
  return describe(output, cohort);
}

Value RunningProcess::weights() const {
  return setup_.runtime.run(process_.get_model_weights, state_, {.call_number = 0});
}

void RunningProcess::set_weights(const Value& weights) {
  state_ = setup_.runtime.run(process_.set_model_weights, Value::tuple({state_, weights}));
}

void RunningProcess::restore(const Value& state) {
  flatten(state, process_.state_type().member());
  state_ = state;
}

RoundResult RunningProcess::describe(const Value& output, const Metrics& cohort) const {
  RoundResult result;
  if (const Value* reports = find(&output, {"clients"})) add_reports(*reports, result);
  const Value& metrics = output["metrics"];
  // A process that was not composed of the four parts has metrics of its own design.
  const Value* work = find(&metrics, {"client_work"});
  const Value* train = find(work, {"train"});
  const Value* aggregator = find(&metrics, {"aggregator"});
  const Value* refused = find(&metrics, {"finalizer", "update_non_finite"});
  const Value* rate = find(work, {"client_learning_rate"});
  Metrics trained = measurements_of(train != nullptr     ? *train
                                    : work != nullptr    ? *work
                                    : refused != nullptr ? Value()
                                                         : metrics);
  const std::optional<double> examples = take_examples(trained);
  result.empty = examples == 0.0;
  // A private round has an update of noise, with or without examples.
  result.update_refused =
      (!result.empty || setup_.privacy) && refused != nullptr && number_of(*refused) != 0;
  result.metrics.append(trained, "train_");
  result.metrics.append(cohort);
  if (examples) result.metrics.entries.push_back({"examples", examples});
  if (rate != nullptr) result.metrics.entries.push_back({"client_learning_rate", number_of(*rate)});
  if (aggregator != nullptr && (work != nullptr || refused != nullptr))
    result.metrics.append(measurements_of(*aggregator));
  return result;
}

}  // namespace hansa::program
