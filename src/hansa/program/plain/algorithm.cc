#include "hansa/program/plain/algorithm.h"

#include <algorithm>
#include <cmath>

#include "hansa/base/random.h"
#include "hansa/program/plain/evaluation.h"
#include "hansa/program/plain/process.h"
#include "hansa/program/plain/statistics.h"
#include "hansa/run/memory.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/remote_rounds.h"
#include "hansa/run/running_process.h"
#include "hansa/runtime/arguments.h"

namespace hansa::program {
namespace {

using Names = std::vector<std::string>;

void check_noise_covers(const Parameters& parameters) {
  if (parameters.statistics().empty()) return;
  throw ValueError(
      "some parameters are integers or statistics, such as batch norm's, and their mean would "
      "bypass the privacy noise; use group norm, or keep them as they start with train.frozen = "
      "[{}]",
      join(parameters.statistics()));
}

class Plain : public Algorithm {
 public:
  Plain(const Setup& setup, PlainRun run)
      : setup_(setup),
        run_(std::move(run)),
        parameters_(run_.first_parameters, run_.train),
        names_(parameter_names(parameters_.specs().size())),
        to_weights_(parameters_.to_weights()),
        to_list_(parameters_.to_list()),
        task_{parameters_.specs(), run_.metrics.value_or(Names()), run_.config},
        knows_metrics_(run_.metrics.has_value()),
        watch_(run_.first_parameters,
               run_.train.get("check_variances", true).boolean() ? parameters_.weights()
                                                                 : std::vector<size_t>(),
               // Whether a private run stops must follow from what has had noise.
               !setup.remote && !setup.privacy && !setup.options.aggregator.is_private) {
    check_weights_fit(setup, bytes_of(parameters_.list_type()));
    if (setup.privacy || setup.options.aggregator.is_private) check_noise_covers(parameters_);
    build();
    set_list(unflatten(std::exchange(run_.first_parameters, {}), parameters_.list_type()));
    if (!run_.evaluation_metrics.empty())
      evaluation_.emplace(setup, *run_.clients, run_.evaluation_metrics,
                          run_.lists_evaluation_metrics);
  }

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    hand_out(round);
    std::optional<PlainAnswer> first;
    if (!knows_metrics_ && (!setup_.privacy || setup_.privacy->diagnostics))
      first = learn_metrics(cohort.clients.empty() ? 0 : cohort.clients[0], round);

    Names ids;
    for (const size_t client : cohort.clients) ids.push_back(setup_.data.train->id(client));
    const auto load = [&](size_t position) {
      const PlainAnswer answer = position == 0 && first
                                     ? *first
                                     : run_.clients->fit(call_of(cohort.clients[position], round));
      watch_.note(answer.changes);
      if (!run_.metrics && !setup_.privacy)
        warn_of_other_metrics(answer, task_.metrics, "list all in train.metrics", *run_.clients);
      return task_.value_of(answer);
    };
    RoundResult result = next(Value::clients(ids, load), cohort.metrics, call);
    if (call.traffic != nullptr)
      call.traffic->down += bytes_of(parameters_.list_type()) * std::ssize(ids);
    rename(result.metrics, "train_");
    for (ClientMetrics& client : result.clients) rename(client.metrics, "");
    return result;
  }

  Names metric_names() const override { return run_.evaluation_metrics; }

  Evaluation evaluate(const data::ClientDataPtr& clients, bool per_client,
                      const CallOptions& call) override {
    if (!setup_.data.validation && clients->id(0) != kCentral) return {};
    run_.clients->hand_out(static_cast<int64_t>(call.call_number.value()), list());
    return evaluation_.value().evaluate(*clients, per_client, call);
  }

  Value weights() const override {
    const Type type = parameters_.list_type();
    return named_weights(unflatten(list(), type), type, names_);
  }
  void set_weights(const Value& named) override {
    set_list(weights_from_named(named, parameters_.list_type(), names_));
  }
  Value predict(const Value& /*features*/) override {
    throw ValueError("the model is the clients' own code, so the run cannot predict");
  }

  Value state() const override {
    return Value::structure(
        {{"process", process_->state()},
         {"metrics", knows_metrics_ ? Tensor::vector(task_.metrics) : Value()}});
  }
  void restore(const Value& state) override {
    if (!knows_metrics_ && state["metrics"].kind() == Value::Kind::kTensor)
      record(state["metrics"].tensor().to_vector<std::string>());
    process_->restore(state["process"]);
  }

 private:
  void hand_out(int64_t round) {
    const std::vector<Tensor> given = list();
    watch_.begin(given);
    if (setup_.remote) {
      setup_.remote->hand_out(to_json(task_), given);
    } else {
      run_.clients->hand_out(round, given);
    }
  }

  /// If it throws, nothing has changed, so that the run can save and resume.
  RoundResult next(const Value& answers, const Metrics& cohort, const CallOptions& call) {
    const Value before = process_->state();
    RoundResult result = process_->next(answers, cohort, call);
    try {
      if (!watch_.is_idle()) watch_.check(list(), setup_.runtime.ranks().get());
    } catch (...) {
      process_->restore(before);
      throw;
    }
    return result;
  }

  void build() {
    // A site adds its noise to all that it sends.
    const bool has_metrics =
        !setup_.remote || setup_.privacy || !setup_.options.aggregator.is_private;
    process_.emplace(setup_, build_plain_process(parameters_, task_, setup_.options, has_metrics));
  }

  /// The state does not depend on the metrics, though the round's program does.
  void record(Names metrics) {
    task_.metrics = std::move(metrics);
    knows_metrics_ = true;
    const Value state = process_->state();
    build();
    process_->restore(state);
  }

  PlainAnswer learn_metrics(size_t client, int64_t round) {
    PlainClients::Call call = call_of(client, round);
    call.is_together = true;
    PlainAnswer answer =
        with_context([&] { return hansa::internal::describe_client(std::to_string(client)); },
                     [&] { return run_.clients->fit(call); });
    Names metrics;
    add_metric_names(answer, metrics);
    record(std::move(metrics));
    return answer;
  }

  /// The seed is the key that the runtime gives the client in that round, as a site's is.
  PlainClients::Call call_of(size_t client, int64_t round) const {
    return {client, derive_key(derive_key(setup_.seed, round), setup_.data.train->id(client))};
  }

  /// Puts the clients' own names in place of the process's, without a second "train_".
  void rename(Metrics& metrics, const std::string& prefix) const {
    Metrics renamed = metrics;
    for (size_t number = 0; number < task_.metrics.size(); ++number) {
      const std::string& own = task_.metrics[number];
      const bool has_prefix = own.starts_with(prefix) &&
                              std::ranges::count(task_.metrics, own.substr(prefix.size())) == 0;
      const auto found =
          std::ranges::find(metrics.entries, prefix + metric_field(number), &Metric::name);
      Metric& metric = renamed.entries.at(found - metrics.entries.begin());
      metric.name = has_prefix ? own : prefix + own;
      if (metric.value && std::isnan(*metric.value)) metric.value.reset();
    }
    metrics = std::move(renamed);
  }

  std::vector<Tensor> list() const {
    return flatten(setup_.runtime.run(to_list_, process_->weights(), {.call_number = 0}),
                   parameters_.list_type());
  }
  void set_list(const Value& list) {
    process_->set_weights(setup_.runtime.run(to_weights_, list, {.call_number = 0}));
  }

  const Setup& setup_;
  PlainRun run_;
  const Parameters parameters_;
  const Names names_;
  const Computation to_weights_;
  const Computation to_list_;
  PlainTask task_;
  bool knows_metrics_;
  VarianceWatch watch_;
  std::optional<RunningProcess> process_;
  std::optional<PlainEvaluation> evaluation_;
};

}  // namespace

std::unique_ptr<Algorithm> make_plain_algorithm(const Setup& setup, PlainRun run) {
  return std::make_unique<Plain>(setup, std::move(run));
}

}  // namespace hansa::program
