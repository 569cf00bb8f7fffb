#include "hansa/learning/personalization.h"

#include "hansa/aggregators/sampling.h"
#include "hansa/language/federated.h"
#include "hansa/learning/compute.h"
#include "hansa/learning/local_passes.h"
#include "hansa/learning/sequences.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

Type data_type(const Model& model, std::optional<int64_t> batch_size) {
  if (batch_size.value_or(1) < 1)
    throw ValueError("batch_size: expected at least 1, got {}", *batch_size);
  return Type::sequence(batch_size ? example_type(model.batch) : model.batch);
}

Traced batches_of(const Model& model, const Traced& data, std::optional<int64_t> batch_size,
                  int64_t epochs = 1) {
  if (!batch_size && epochs == 1) return data;
  return compute({data}, [&](const Symbols& in) {
    return repeated(batch_size ? batched(in[0], *batch_size, model.batch) : in[0], epochs);
  });
}

}  // namespace

Computation build_personalization_eval(const Computation& baseline, const Strategies& strategies,
                                       int64_t max_clients) {
  if (max_clients < 1) throw ValueError("max_clients: expected at least 1, got {}", max_clients);
  if (std::ranges::count(strategies, "baseline_metrics", &Strategies::value_type::first) > 0)
    throw ValueError("the result has its own 'baseline_metrics'; give the strategy another name");
  const Type parameter = baseline.type().parameter().value_or(Type());
  if (!parameter.is_struct() || parameter.size() != 2)
    throw TypeError("the baseline must take weights and test data, but is {}", baseline.type());
  const Type input = Type::structure({{"train_data", parameter[1]}, {"test_data", parameter[1]}});

  const auto one_client = [&](const Traced& weights, const Traced& data) {
    std::vector<NamedTraced> metrics = {{"baseline_metrics", baseline(weights, data["test_data"])}};
    for (const auto& strategy : strategies) {
      metrics.push_back(
          {strategy.first,
           with_context(
               [&] { return fmt::format("the strategy '{}'", strategy.first); },
               [&] { return strategy.second(weights, data["train_data"], data["test_data"]); })});
    }
    return Traced::structure(metrics);
  };
  const Computation client =
      federated_computation(Type::tuple({parameter[0], input}), one_client, "client");
  const auto evaluate = [&](const Traced& weights, const Traced& data) {
    return aggregators::federated_sample(
        federated_map(client, Traced::tuple({federated_broadcast(weights), data})), max_clients);
  };
  return federated_computation({{"server_model_weights", at_server(parameter[0])},
                                {"federated_client_input", at_clients(input)}},
                               evaluate, "personalize");
}

Computation evaluate_untuned(const Model& model, std::optional<int64_t> batch_size) {
  const auto evaluate = [&](const Traced& weights, const Traced& test) {
    return compute({evaluation_pass(model)(weights, batches_of(model, test, batch_size))},
                   [&](const Symbols& in) { return model.finalize(in[0]); });
  };
  return federated_computation(Type::tuple({model.weights, data_type(model, batch_size)}), evaluate,
                               "baseline");
}

Computation fine_tuning_pass(const Model& model, const FineTuning& options) {
  if (options.epochs < 0) throw ValueError("epochs: expected at least 0, got {}", options.epochs);
  const Subset trained = assign_roles(model, options.roles).trained;
  const Computation train = training_pass(model, options.optimizer, trained);
  const Computation begin = local_computation([&](const GraphBuilder& graph) {
    return options.optimizer.initial_state(graph, trained.type());
  });
  const auto tune = [&](const Traced& weights, const Traced& own, const Traced& test) {
    const Traced last =
        train(weights, begin(), batches_of(model, own, options.batch_size, options.epochs));
    const Traced tuned = compute({weights, last["weights"]}, [](const Symbols& in) {
      const Symbol finite = leafwise::all_finite(in[1].leaves()[0].graph(), in[1]);
      return Symbols::tuple(
          {leafwise::where(finite, in[1], in[0]), cast(logical_not(finite), DType::kInt32)});
    });
    return Traced{
        {"totals", evaluation_pass(model)(tuned[0], batches_of(model, test, options.batch_size))},
        {"diverged", tuned[1]}};
  };
  const Type data = data_type(model, options.batch_size);
  return federated_computation(Type::tuple({model.weights, data, data}), tune, "tune");
}

Computation fine_tune(const Model& model, const FineTuning& options) {
  const Computation pass = fine_tuning_pass(model, options);
  return federated_computation(*pass.type().parameter(), [&](const Traced& arguments) {
    return compute({pass(arguments)}, [&](const Symbols& in) {
      return leafwise::with_field(model.finalize(in[0]["totals"]), "diverged", in[0]["diverged"]);
    });
  });
}

}  // namespace hansa::learning
