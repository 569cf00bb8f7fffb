// Per-FedAvg (Fallah et al. 2020): the server learns weights from which one step fits a client.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"
#include "hansa/ops/arrays.h"

namespace hansa::algorithm {

namespace {

/// The first half of a batch, or the last. They share the middle one of an odd number of examples.
Symbols half_of(const Symbols& batch, bool is_last) {
  const Symbol sizes = shape_of(batch.leaves().at(0));
  const Symbol count = gather(sizes, scalar_like(sizes, 0));
  const Symbol half = floor_divide(count + 1, scalar_like(count, 2));
  const Symbol rows = is_last ? iota(half) + (count - half) : iota(half);
  return map_leaves(batch, [&](const Symbol& x) { return gather(x, rows); });
}

}  // namespace

Definition per_fed_avg(double personal_rate, bool first_order) {
  learning::check_non_negative("personal_learning_rate", personal_rate);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const auto after_a_step = [&](const Weights& w, const Symbols& batch) {
      const Symbols first = half_of(batch, false);
      const Symbols last = half_of(batch, true);
      if (first_order) return model.grad(w - personal_rate * model.grad(w, first), last);
      const Weights adapted = w - personal_rate * gradient(model.train(w, first).loss(), w);
      return gradient(model.train(adapted, last).loss(), w);
    };
    const auto updates = cohort.map([&](const Client& client) {
      Weights update = server.weights - client.train(server.weights, {after_a_step});
      client.keep("own", server.weights) =
          server.weights - personal_rate * client.gradient(server.weights.aside());
      return update;
    });
    server.step(updates.mean(cohort.weights()));
  };
  return {.name = "per_fed_avg",
          .round = round,
          .evaluate = kept_by_client("own"),
          .allows_local = false};
}

BaselineDef per_fed_avg_def() {
  return {
      .declaration =
          {"per_fed_avg",
           "Like FedAvg's, for the loss on half of a batch after a step on the other half. Its own "
           "model is the server's after one such step on all its examples (Fallah et al. 2020)",
           {declared::number("personal_learning_rate", 0.01),
            declared::flag("first_order", false)}},
      .make =
          [](const declared::Values& v) {
            return per_fed_avg(v.number("personal_learning_rate"), v.flag("first_order"));
          },
      .keeps_client_state = true};
}

}  // namespace hansa::algorithm
