// Federated averaging (McMahan et al. 2017).
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

Definition fed_avg() {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    const auto updates = cohort.map(
        [&](const Client& client) { return server.weights - client.train(server.weights); });
    server.step(updates.mean(cohort.weights()));
  };
  return {"fed_avg", round};
}

BaselineDef fed_avg_def() {
  return {.declaration =
              {"fed_avg",
               "The server's weights minus its own, after local steps (McMahan et al. 2017)"},
          .make = [](const declared::Values&) { return fed_avg(); },
          .sends_only_updates = true};
}

}  // namespace hansa::algorithm
