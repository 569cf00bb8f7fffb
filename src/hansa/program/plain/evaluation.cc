#include "hansa/program/plain/evaluation.h"

#include <algorithm>

#include "hansa/base/random.h"
#include "hansa/language/federated.h"

namespace hansa::program {
namespace {

Computation gathering(int64_t metrics) {
  const Type row = Type::structure({{"examples", DType::kInt64},
                                    {"values", Type::tensor(DType::kFloat64, {metrics})},
                                    {"given", Type::tensor(DType::kBool, {metrics})}});
  const auto gather = [](const Traced& rows) {
    return Traced{{"examples", federated_sum(rows["examples"])}, {"clients", rows}};
  };
  return federated_computation(at_clients(row), gather, "evaluate");
}

}  // namespace

void add_metric_names(const PlainAnswer& answer, std::vector<std::string>& names) {
  for (const auto& [name, value] : answer.metrics) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

void warn_of_other_metrics(const PlainAnswer& answer, const std::vector<std::string>& names,
                           std::string_view remedy, PlainClients& clients) {
  for (const auto& [name, value] : answer.metrics) {
    if (std::ranges::count(names, name) > 0) continue;
    clients.warn(fmt::format(
        "the metric {:?} is not recorded, since the first call did not give it; {}", name, remedy));
  }
}

PlainEvaluation::PlainEvaluation(const Setup& setup, PlainClients& clients,
                                 std::vector<std::string> names, bool listed)
    : setup_(setup),
      clients_(clients),
      names_(std::move(names)),
      listed_(listed),
      gather_(gathering(std::ssize(names_))) {}

Value PlainEvaluation::row_of(const PlainAnswer& answer) const {
  if (!listed_) warn_of_other_metrics(answer, names_, "list all in evaluate.metrics", clients_);
  std::vector<double> values(names_.size());
  std::vector<bool> given(names_.size());
  for (const auto& [name, value] : answer.metrics) {
    const size_t index = std::ranges::find(names_, name) - names_.begin();
    if (index == names_.size()) continue;
    values[index] = value;
    given[index] = true;
  }
  return Value::structure({{"examples", answer.examples},
                           {"values", Tensor::vector(values)},
                           {"given", Tensor::vector(given)}});
}

Metrics PlainEvaluation::metrics_of(const Value& row) const {
  Metrics metrics;
  for (size_t index = 0; index < names_.size(); ++index) {
    Metric& metric = metrics.entries.emplace_back(Metric{names_[index]});
    if (row["given"].tensor().values<bool>()[index])
      metric.value = row["values"].tensor().values<double>()[index];
  }
  return metrics;
}

Evaluation PlainEvaluation::evaluate(const data::ClientData& who, bool per_client,
                                     const CallOptions& call) const {
  const uint64_t round = call.call_number.value();
  if (who.id(0) == kCentral)
    return {metrics_of(row_of(clients_.evaluate_centrally(static_cast<int64_t>(round)).value()))};
  std::vector<std::string> ids;
  for (size_t client = 0; client < who.size(); ++client) ids.push_back(who.id(client));
  const uint64_t key = derive_key(derive_key(setup_.seed, "evaluate clients"), round);
  const auto load = [&](size_t position) {
    const PlainClients::Call own{std::stoull(ids[position]), derive_key(key, ids[position])};
    return row_of(clients_.evaluate(own).value_or(PlainAnswer()));
  };
  const Value rows = setup_.runtime.run(gather_, Value::clients(ids, load), call)["clients"];

  Evaluation result;
  std::vector<double> sums(names_.size());
  std::vector<double> weights(names_.size());
  for (size_t position = 0; position < ids.size(); ++position) {
    const Value row = rows.client(position);
    const auto examples = static_cast<double>(row["examples"].item<int64_t>());
    Metrics own = metrics_of(row);
    for (size_t index = 0; index < names_.size(); ++index) {
      if (examples == 0 || !own.entries[index].value) continue;
      sums[index] += examples * *own.entries[index].value;
      weights[index] += examples;
    }
    own.entries.push_back({"examples", examples});
    if (per_client) result.clients.push_back({"", ids[position], std::move(own)});
  }
  for (size_t index = 0; index < names_.size(); ++index) {
    Metric& mean = result.metrics.entries.emplace_back(Metric{names_[index]});
    if (weights[index] > 0) mean.value = sums[index] / weights[index];
  }
  return result;
}

}  // namespace hansa::program
