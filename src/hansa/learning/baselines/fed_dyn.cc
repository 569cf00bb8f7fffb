// FedDyn (Acar et al. 2021): a regularizer makes the clients' optima agree in the limit.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

Definition fed_dyn(double alpha) {
  learning::check_positive("alpha", alpha);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    Weights& h = server.keep("h", server.weights.zeros());
    const auto updates = cohort.map([&](const Client& client) {
      Weights& last_gradient = client.keep("gradient", h.zeros());
      const auto regularized = [&](const Weights& w, const Symbols& batch) {
        return model.grad(w, batch) - last_gradient + alpha * (w - server.weights);
      };
      Weights update = server.weights - client.train(server.weights, {regularized});
      last_gradient += alpha * update;
      return update;
    });
    const Weights mean = updates.mean();
    h += alpha / static_cast<double>(cohort.population()) * cohort.size() * mean;
    server.step(mean + h / alpha);
  };
  return {.name = "fed_dyn", .round = round, .allows_local = false};
}

BaselineDef fed_dyn_def() {
  return {.declaration = {"fed_dyn",
                          "Like FedProx's with the strength `alpha`, and a linear term that the "
                          "client and the server each keep up (Acar et al. 2021)",
                          {declared::number("alpha", 0.01)}},
          .make = [](const declared::Values& v) { return fed_dyn(v.number("alpha")); },
          .keeps_client_state = true,
          .depends_on_population = true,
          .has_weighting = false};
}

}  // namespace hansa::algorithm
