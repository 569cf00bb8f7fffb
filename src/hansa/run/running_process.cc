#include "hansa/run/running_process.h"

#include "hansa/run/model_algorithm.h"

namespace hansa::program {

RunningProcess::RunningProcess(const Setup& setup, learning::LearningProcess process)
    : setup_(setup),
      process_(std::move(process)),
      state_(setup.runtime.run(process_.initialize, std::nullopt, {.call_number = 0})) {
  if (process_.initial_client_state)
    store_.emplace(setup.runtime.run(*process_.initial_client_state));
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

void RunningProcess::set_weights(const Value& weights) {
  state_ = setup_.runtime.run(process_.set_model_weights, Value::tuple({state_, weights}));
}

void RunningProcess::restore(const Value& state) {
  flatten(state, process_.state_type().member());
  state_ = state;
}

RoundResult RunningProcess::describe(const Value& output, const Metrics& cohort) const {
  RoundResult result;
  const Value& reports = output["clients"];
  for (size_t position = 0; position < reports.size(); ++position) {
    const Value report = reports.client(position);
    const std::string& id = reports.client_ids()[position];
    if (report["rejected"].item<bool>()) result.rejected.push_back(id);
    if (setup_.options.report == learning::ClientReport::kMetrics)
      result.clients.push_back({"train", id, measurements_of(report["metrics"])});
  }
  const Value& metrics = output["metrics"];
  const Value& work = metrics["client_work"];
  const double examples = number_of(work["train"]["examples"]);
  result.empty = examples == 0;
  // A private round has an update of noise, with or without examples.
  result.update_refused = (!result.empty || setup_.privacy) &&
                          number_of(metrics["finalizer"]["update_non_finite"]) != 0;
  result.metrics.append(means_of(work["train"]), "train_");
  result.metrics.append(cohort);
  result.metrics.entries.push_back({"examples", examples});
  if (setup_.options.client_learning_rate && work.size() > 1)
    result.metrics.entries.push_back(
        {"client_learning_rate", number_of(work["client_learning_rate"])});
  result.metrics.append(measurements_of(metrics["aggregator"]));
  return result;
}

}  // namespace hansa::program
