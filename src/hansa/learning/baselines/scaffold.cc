// SCAFFOLD (Karimireddy et al. 2020): control variates correct each client's drift.
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

// A client's variate is its mean gradient. That is the paper's option II with plain SGD, and holds
// for any optimizer.
Definition scaffold() {
  const auto round = [](const Network& model, const Server& server, const Cohort& cohort) {
    Weights& control = server.keep("control", server.weights.zeros());
    const auto [updates, changes] = cohort.map([&](const Client& client) {
      Weights& own = client.keep("", control.zeros());  // Its whole state, so nameless.
      const Weights drift = control - own;
      const Stepper optimizer = server.client_optimizer(server.weights);
      const auto step = [&](const Symbols& state, const Weights& w, const Weights& sum,
                            const Symbols& batch) {
        const Weights g = model.grad(w, batch);
        return std::tuple_cat(optimizer.next(state, w, g + drift), std::tuple(sum + g));
      };
      const auto [state, w, sum] =
          client.fold(std::tuple(optimizer.start(), server.weights, own.zeros()), step);
      const Weights old = std::exchange(own, 1 / client.steps() * sum);
      return std::tuple(server.weights - w, own - old);
    });
    server.step(updates.mean(cohort.weights()));
    control += changes.exact_sum() / static_cast<double>(cohort.population());
  };
  return {.name = "scaffold",
          .round = round,
          .allows_local = false,
          .never_private = "its control variates would bypass the noise"};
}

BaselineDef scaffold_def() {
  return {.declaration = {"scaffold",
                          "Like FedAvg's, with each gradient corrected by the server's control "
                          "variate minus the client's (Karimireddy et al. 2020)"},
          .make = [](const declared::Values&) { return scaffold(); },
          .keeps_client_state = true,
          .depends_on_population = true};
}

}  // namespace hansa::algorithm
