// Trains nothing: a round evaluates the model on its cohort's training examples.
#include "hansa/learning/evaluation.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/run/model_algorithm.h"

namespace hansa::program {
namespace {

class OnlyEvaluation : public ModelAlgorithm {
 public:
  explicit OnlyEvaluation(const Setup& setup)
      : ModelAlgorithm(setup),
        evaluation_(learning::build_evaluation(measured_, {.per_client = reports_clients()})),
        weights_(setup.runtime.run(local_computation(model_.initial_weights), std::nullopt,
                                   {.call_number = 0})) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    const Value batches = setup_.batches(cohort.clients, round);
    const Value output = setup_.runtime.run(evaluation_, Value::tuple({weights_, batches}), call);
    const Value& metrics = reports_clients() ? output["metrics"] : output;
    RoundResult result{.empty = number_of(metrics["examples"]) == 0};
    result.metrics.append(means_of(metrics), "train_");
    result.metrics.append(cohort.metrics);
    result.metrics.entries.push_back({"examples", number_of(metrics["examples"])});
    for (size_t position = 0; reports_clients() && position < batches.size(); ++position) {
      result.clients.push_back({"train", batches.client_ids()[position],
                                measurements_of(output["clients"].client(position))});
    }
    return result;
  }

  Value state() const override { return weights_; }
  void restore(const Value& state) override { weights_ = state; }

 private:
  bool reports_clients() const { return setup_.options.report == learning::ClientReport::kMetrics; }
  Value model_weights() const override { return weights_; }
  void set_model_weights(const Value& weights) override { weights_ = weights; }

  const Computation evaluation_;
  Value weights_;
};

}  // namespace

AlgorithmDef fed_eval_def() {
  return {"fed_eval",
          {},
          {.trains = false,
           .reports_each_client = true,
           .never_private = "it gives only metrics, which get no noise"},
          [](const Setting&) -> AlgorithmMaker {
            return [](const Setup& setup) { return std::make_unique<OnlyEvaluation>(setup); };
          }};
}

}  // namespace hansa::program
