#include "hansa/run/personalizer.h"

#include <numeric>

#include "hansa/base/random.h"
#include "hansa/language/federated.h"
#include "hansa/learning/local_passes.h"
#include "hansa/learning/personalization.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/sampling.h"

namespace hansa::program {
namespace {

constexpr std::array kSplits = {"baseline", "personalized"};

/// A random half of each client's examples. The second has the odd one.
data::ClientDataPtr half_of(const data::ClientDataPtr& clients, bool second, uint64_t key) {
  return data::transformed(
      clients, clients->batch_type(), [=](const data::Examples& all, const std::string& id) {
        Tensor rows = all.rows.clone();
        Random(derive_key(key, id)).shuffle(rows.mutable_values<int64_t>());
        const int64_t count = rows.shape()[0];
        return data::Examples{
            all.table, second ? rows.rows(count / 2, count - count / 2) : rows.rows(0, count / 2)};
      });
}

/// `(<W@SERVER,{B*}@CLIENTS,{B*}@CLIENTS> -> <metrics=M@SERVER,clients={M}@CLIENTS>)`, where `M` is
/// `<baseline,personalized,diverged>`.
Computation before_and_after(const learning::Model& model, const learning::FineTuning& tuning) {
  const auto evaluate = [&](const Traced& server, const Traced& own, const Traced& test) {
    const Traced weights = federated_broadcast(server);
    const Traced totals = federated_zip(Traced::tuple(
        {federated_map(learning::evaluation_pass(model), Traced::tuple({weights, test})),
         federated_map(learning::fine_tuning_pass(model, tuning),
                       Traced::tuple({weights, own, test}))}));
    const Computation finalize =
        local_computation(totals.type().member(), [&](const Symbols& before, const Symbols& after) {
          return Symbols{{kSplits[0], model.finalize(before)},
                         {kSplits[1], model.finalize(after["totals"])},
                         {"diverged", after["diverged"]}};
        });
    return Traced{{"metrics", federated_map(finalize, federated_sum(totals))},
                  {"clients", federated_map(finalize, totals)}};
  };
  const Type data = at_clients(Type::sequence(model.batch));
  return federated_computation(Type::tuple({at_server(model.weights), data, data}), evaluate,
                               "personalize");
}

}  // namespace

Personalizer::Personalizer(const Setup& setup, const PersonalizeSettings& settings)
    : setup_(setup),
      uses_training_clients_(!setup.data.validation &&
                             !(setup.data.test && setup.data.test_has_clients)) {
  if (!setup.model || !setup.traits.needs_model)
    throw ValueError("{}: this algorithm has no model to fine-tune; remove this key",
                     settings.place);
  if (!setup.traits.has_shared_model) {
    throw ValueError("{}: each client already has a model of its own; remove this key",
                     settings.place);
  }
  const uint64_t key = derive_key(setup.seed, "personalize");
  batching_ = {.batch_size = settings.batch_size.value_or(setup.work.batch_size),
               .epochs = settings.epochs,
               .shuffle_key = key};
  const data::ClientDataPtr& all = uses_training_clients_  ? setup.data.train
                                   : setup.data.validation ? setup.data.validation
                                                           : setup.data.test;
  const data::ClientDataPtr chosen = data::subset(
      all, sample_cohort(all->size(), std::min<size_t>(all->size(), settings.clients), key, 0));
  for (const bool second : {false, true}) halves_[second ? 1 : 0] = half_of(chosen, second, key);
  evaluation_ =
      before_and_after(*setup.measured_model,
                       {.optimizer = settings.optimizer.value_or(setup.options.client_optimizer),
                        .roles = setup.options.roles});
}

Metrics Personalizer::unmeasured() const {
  Metrics names;
  for (const char* split : kSplits) {
    for (const Field& field : evaluation_->type().result()["metrics"].member()[split].fields()) {
      if (field.name != "examples")
        names.entries.push_back({fmt::format("{}_{}", split, field.name)});
    }
  }
  names.entries.push_back({"personalized_diverged"});
  return names;
}

void Personalizer::evaluate(const Value& weights, bool per_client, const CallOptions& call,
                            RoundResult& result) const {
  std::vector<size_t> everyone(halves_[0]->size());
  std::iota(everyone.begin(), everyone.end(), size_t{0});
  const Value output = setup_.runtime.run(
      *evaluation_,
      Value::tuple({unflatten(flatten(weights, type_of(weights)), setup_.model->weights),
                    data::cohort_batches(halves_[0], everyone, batching_),
                    data::cohort_batches(halves_[1], everyone, evaluation_batching(setup_))}),
      call);
  const Value& clients = output["clients"];
  for (const char* split : kSplits) {
    result.metrics.append(means_of(output["metrics"][split]), fmt::format("{}_", split));
    for (size_t position = 0; per_client && position < clients.size(); ++position) {
      result.clients.push_back({split, clients.client_ids()[position],
                                measurements_of(clients.client(position)[split])});
    }
  }
  result.metrics.entries.push_back(
      {"personalized_diverged", number_of(output["metrics"]["diverged"])});
}

}  // namespace hansa::program
