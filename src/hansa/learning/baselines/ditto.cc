// Ditto (Li et al. 2021): beside FedAvg, each client trains a model that is pulled towards the
// server's.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

Definition ditto(double strength, int64_t personal_epochs) {
  learning::check_non_negative("proximal_strength", strength);
  learning::check_count("personal_epochs", personal_epochs);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const auto pulled = [&](const Weights& v, const Symbols& batch) {
      return model.grad(v, batch) + strength * (v - server.weights);
    };
    const auto updates = cohort.map([&](const Client& client) {
      Weights& own = client.keep("own", server.first_weights());
      Weights update = server.weights - client.train(server.weights);
      own = client.train(own, {.gradient = pulled, .epochs = personal_epochs});
      return update;
    });
    server.step(updates.mean(cohort.weights()));
  };
  return {
      .name = "ditto", .round = round, .evaluate = kept_by_client("own"), .allows_local = false};
}

BaselineDef ditto_def() {
  return {.declaration = {"ditto",
                          "FedAvg's. It also trains a model of its own, which is pulled towards "
                          "the server's (Li et al. 2021)",
                          {declared::number("proximal_strength", 0.1),
                           declared::integer("personal_epochs", 1).within(1)}},
          .make =
              [](const declared::Values& v) {
                return ditto(v.number("proximal_strength"), v.integer("personal_epochs"));
              },
          .keeps_client_state = true};
}

}  // namespace hansa::algorithm
