// q-FedAvg (Li et al. 2020): clients with a higher loss count for more.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

Definition q_fed_avg(double q) {
  learning::check_non_negative("q", q);
  const auto round = [=](const Network&, const Server& server, const Cohort& cohort) {
    const auto [deltas, curvatures] = cohort.map([&](const Client& client) {
      const Symbol loss = client.loss(server.weights) + 1e-10;
      const Symbol lipschitz = 1 / server.client_optimizer(server.weights).hparam("learning_rate");
      const Weights change = server.weights - client.train(server.weights);
      // Both are the paper's over the Lipschitz constant, so that a clip meets an update's size.
      return std::tuple(pow(loss, q) * change,
                        q * pow(loss, q - 1) * lipschitz * change.dot(change) + pow(loss, q));
    });
    server.step(deltas.mean() / curvatures.mean());
  };
  return {.name = "q_fed_avg",
          .round = round,
          .allows_local = false,
          .never_private = "its clients' losses would bypass the noise"};
}

BaselineDef q_fed_avg_def() {
  return {.declaration = {"q_fed_avg",
                          "FedAvg's, times its loss to the power `q`. The server divides by an "
                          "estimate of the curvature (Li et al. 2020)",
                          {declared::number("q", 1)}},
          .make = [](const declared::Values& v) { return q_fed_avg(v.number("q")); },
          .has_weighting = false};
}

}  // namespace hansa::algorithm
