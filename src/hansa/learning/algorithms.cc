#include "hansa/learning/algorithms.h"

#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::learning {
namespace {

algorithm::Clients all_of(int64_t population) {
  check_count("population", population);
  return {population};
}

algorithm::Definition fed_sgd_for(const TrainingOptions& options) {
  if (options.client_learning_rate)
    throw ValueError("fed_sgd has no client optimizer; schedule the server's rate instead");
  return algorithm::fed_sgd();
}

}  // namespace

ClientWorkProcess fed_avg_client_work(const Model& model, const TrainingOptions& options) {
  return build_client_work(model, algorithm::fed_avg(), options);
}

ClientWorkProcess fed_prox_client_work(const Model& model, double strength,
                                       const TrainingOptions& options) {
  return build_client_work(model, algorithm::fed_prox(strength), options);
}

ClientWorkProcess fed_sgd_client_work(const Model& model, const TrainingOptions& options) {
  return build_client_work(model, fed_sgd_for(options), options);
}

ClientWorkProcess mime_lite_client_work(
    const Model& model, const TrainingOptions& options,
    const std::optional<aggregators::Factory>& gradient_aggregator) {
  return build_client_work(model, algorithm::mime_lite(gradient_aggregator), options);
}

ClientWorkProcess scaffold_client_work(const Model& model, int64_t population,
                                       const TrainingOptions& options) {
  return build_client_work(model, algorithm::scaffold(), options, all_of(population));
}

LearningProcess build_fed_avg(const Model& model, const TrainingOptions& options) {
  return build(model, algorithm::fed_avg(), options).process;
}

LearningProcess build_fed_prox(const Model& model, double strength,
                               const TrainingOptions& options) {
  return build(model, algorithm::fed_prox(strength), options).process;
}

LearningProcess build_fed_sgd(const Model& model, const TrainingOptions& options) {
  return build(model, fed_sgd_for(options), options).process;
}

LearningProcess build_mime_lite(const Model& model, const TrainingOptions& options,
                                const std::optional<aggregators::Factory>& gradient_aggregator) {
  return build(model, algorithm::mime_lite(gradient_aggregator), options).process;
}

LearningProcess build_scaffold(const Model& model, int64_t population,
                               const TrainingOptions& options) {
  return build(model, algorithm::scaffold(), options, all_of(population)).process;
}

LearningProcess build_weighted_fed_avg(const Model& model, const Optimizer& client_optimizer,
                                       const Optimizer& server_optimizer) {
  return build_fed_avg(
      model, {.client_optimizer = client_optimizer, .server_optimizer = server_optimizer});
}

}  // namespace hansa::learning
