#include "hansa/program/plain/process.h"

#include "hansa/language/federated.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::program {
namespace {

using learning::ClientReport;

/// `<update,update_weight>`, and any `statistics`.
Symbols result_of(const Parameters& parameters, const Symbols& changes, const Symbol& weight) {
  const auto pick = [&](const std::vector<size_t>& positions) {
    std::vector<Symbols> picked;
    picked.reserve(positions.size());
    for (const size_t position : positions) picked.push_back(changes[position]);
    return picked;
  };
  Symbols result = {{"update", Symbols::tuple(pick(parameters.weights()))},
                    {"update_weight", weight}};
  if (parameters.statistics().empty()) return result;
  std::vector<Symbols> others = pick(parameters.statistics());
  others.resize(others.size() + parameters.frozen().size());
  return leafwise::with_field(result, "statistics", Symbols::tuple(others));
}

/// `<examples,metrics=<<sum,weight>,...>>`
Symbols totals_of(const Symbols& metrics, const Symbol& examples) {
  const Symbol count = cast(examples, DType::kFloat64);
  std::vector<Symbols> sums;
  for (const Symbol& metric : metrics.leaves())
    sums.push_back(
        leafwise::zero_unless(is_finite(metric), Symbols::tuple({metric * count, count})));
  return {{"examples", examples}, {"metrics", Symbols::tuple(sums)}};
}

Symbols named(const std::vector<Symbol>& metrics, const Symbol& examples) {
  std::vector<NamedSymbols> fields;
  fields.reserve(metrics.size() + 1);
  for (const Symbol& metric : metrics) fields.push_back({metric_field(fields.size()), metric});
  fields.push_back({"examples", examples});
  return Symbols::structure(fields);
}

Symbols means_of(const Symbols& totals) {
  std::vector<Symbol> means;
  for (const NamedSymbols& sum : totals["metrics"].fields())
    means.push_back(sum.value[size_t{0}] / sum.value[1]);
  return named(means, totals["examples"]);
}

Symbols screen(const Parameters& parameters, const learning::TrainingOptions& options,
               const Symbols& answer) {
  const Symbol given = answer["examples"];
  const Symbol weight = options.weighting == learning::ClientWeighting::kUniform
                            ? scalar_like(cast(given, DType::kFloat32), 1)
                            : cast(given, DType::kFloat32);
  const Symbols result = result_of(parameters, answer["changes"], weight);
  const Symbol accepted = leafwise::all_finite(given.graph(), result);
  const Symbol counts = logical_and(accepted, given > 0);
  Symbols report = {{"rejected", logical_not(accepted)}};
  if (options.report == ClientReport::kMetrics)
    report = leafwise::with_field(report, "metrics", named(answer["metrics"].leaves(), given));
  return {{"result", leafwise::zero_unless(counts, result)},
          {"totals", totals_of(answer["metrics"], leafwise::zero_unless(counts, given))},
          {"report", report}};
}

/// Zero examples would pass for an empty round.
Traced stand_ins(size_t metrics) {
  const Computation make = local_computation([&](const GraphBuilder& graph) {
    return named(std::vector(metrics, zeros(graph, {DType::kFloat64})),
                 zeros(graph, {DType::kInt64}) + 1);
  });
  return federated_eval(make, kServer);
}

}  // namespace

std::string metric_field(size_t number) { return fmt::format("metric{}", number); }

learning::LearningProcess build_plain_process(const Parameters& parameters, const PlainTask& task,
                                              const learning::TrainingOptions& options,
                                              bool has_metrics) {
  const learning::Model model = parameters.model();
  const Computation client = local_computation(task.answer_type(), [&](const Symbols& answer) {
    return screen(parameters, options, answer);
  });
  const Computation finalize = local_computation(client.type().result()["totals"], means_of);
  const auto next = [&](const Traced& argument) {
    const Traced work = federated_map(client, argument["client_data"]);
    const Traced metrics = has_metrics ? federated_map(finalize, federated_sum(work["totals"]))
                                       : stand_ins(task.metrics.size());
    return Traced{{"state", argument["state"]},
                  {"result", work["result"]},
                  {"measurements", federated_zip(Traced::structure({{"train", metrics}}))},
                  {"clients", work["report"]}};
  };
  const Parameter parameter = {{"state", at_server(Type())},
                               {"weights", at_clients(model.weights)},
                               {"client_data", at_clients(task.answer_type())}};
  return learning::compose_training(
      model, {stateless_initialize(), federated_computation(parameter, next, "work")}, options);
}

}  // namespace hansa::program
