// FedProx (Li et al. 2020): local steps are pulled towards the server's weights.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

Definition fed_prox(double strength) {
  learning::check_non_negative("proximal_strength", strength);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const auto pulled = [&](const Weights& w, const Symbols& batch) {
      const Weights g = model.grad(w, batch);
      return strength == 0 ? g : g + strength * (w - server.weights);
    };
    const auto updates = cohort.map([&](const Client& client) {
      return server.weights - client.train(server.weights, {pulled});
    });
    server.step(updates.mean(cohort.weights()));
  };
  // As in TFF, the state has no hyperparameters.
  return {.name = "fed_prox", .round = round, .keeps_hparams = false};
}

BaselineDef fed_prox_def() {
  return {.declaration = {"fed_prox",
                          "Like FedAvg's, with that strength times its distance from the server's "
                          "weights added to each gradient (Li et al. 2020)",
                          {declared::number("proximal_strength", 0.01)}},
          .make = [](const declared::Values& v) { return fed_prox(v.number("proximal_strength")); },
          .sends_only_updates = true};
}

}  // namespace hansa::algorithm
