// Federated SGD (McMahan et al. 2017): the server steps along the clients' mean gradient.
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

Definition fed_sgd() {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    const auto gradients =
        cohort.map([&](const Client& client) { return client.gradient(server.weights); });
    server.step(gradients.mean(cohort.weights()));
  };
  return {.name = "fed_sgd", .round = round, .allows_local = false};
}

BaselineDef fed_sgd_def() {
  return {.declaration = {"fed_sgd",
                          "The mean gradient over its examples. There is no client optimizer"},
          .make = [](const declared::Values&) { return fed_sgd(); },
          .has_client_optimizer = false,
          .sends_only_updates = true};
}

}  // namespace hansa::algorithm
