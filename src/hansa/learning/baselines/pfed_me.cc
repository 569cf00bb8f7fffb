// pFedMe (Dinh et al. 2020): a client's model is the proximal point of its loss around the shared
// one.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

Definition pfed_me(double strength, double personal_rate, int64_t personal_steps) {
  learning::check_positive("proximal_strength", strength);
  learning::check_non_negative("personal_learning_rate", personal_rate);
  learning::check_count("personal_steps", personal_steps);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const auto updates = cohort.map([&](const Client& client) {
      const Stepper optimizer = server.client_optimizer(server.weights);
      const auto step = [&](const Symbols& state, const Weights& w, Weights theta,
                            const Symbols& batch) {
        for (int64_t k = 0; k < personal_steps; ++k)
          theta -= personal_rate * (model.grad(theta, batch) + strength * (theta - w));
        return std::tuple_cat(optimizer.next(state, w, strength * (w - theta)), std::tuple(theta));
      };
      const auto [state, w, theta] =
          client.fold(std::tuple(optimizer.start(), server.weights, server.weights), step);
      client.keep("own", server.weights) = theta;
      return server.weights - w;
    });
    server.step(updates.mean(cohort.weights()));
  };
  return {
      .name = "pfed_me", .round = round, .evaluate = kept_by_client("own"), .allows_local = false};
}

BaselineDef pfed_me_def() {
  return {.declaration =
              {"pfed_me",
               "On each batch, its own model takes `personal_steps` with a pull towards its copy "
               "of the server's, and that copy then steps towards it (Dinh et al. 2020)",
               {declared::number("proximal_strength", 15),
                declared::number("personal_learning_rate", 0.01),
                declared::integer("personal_steps", 5).within(1, 100)}},
          .make =
              [](const declared::Values& v) {
                return pfed_me(v.number("proximal_strength"), v.number("personal_learning_rate"),
                               v.integer("personal_steps"));
              },
          .keeps_client_state = true};
}

}  // namespace hansa::algorithm
