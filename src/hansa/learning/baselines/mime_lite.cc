// Mime Lite (Karimireddy et al. 2020): clients step with the server's copy of their optimizer's
// state.
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

Definition mime_lite(const std::optional<aggregators::Factory>& gradient_aggregator) {
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const Stepper optimizer = server.client_optimizer(server.weights);
    Symbols& kept = server.keep("", optimizer.first_saved());
    const Symbols state = optimizer.resumed(kept);
    const auto [updates, gradients] = cohort.map([&](const Client& client) {
      const Weights last = client.fold(server.weights, [&](const Weights& w, const Symbols& batch) {
        return std::get<Weights>(optimizer.next(state, w, model.grad(w, batch)));
      });
      return std::tuple(server.weights - last, client.gradient(server.weights.aside()));
    });
    // TFF's state has that of the gradients' mean here.
    if (!gradient_aggregator)
      server.keep("", Symbols{{"value_sum_process", Symbols()}, {"weight_sum_process", Symbols()}});
    const Weights gradient = gradients.mean(cohort.weights(), gradient_aggregator);
    kept = optimizer.saved(std::get<Symbols>(optimizer.next(state, gradient.zeros(), gradient)));
    server.step(updates.mean(cohort.weights()));
  };
  return {.name = "mime_lite",
          .round = round,
          .allows_local = false,
          .never_private = "its clients' gradients would bypass the noise",
          .keeps_hparams = false};
}

BaselineDef mime_lite_def() {
  return {{"mime_lite",
           "Like FedAvg's, but every step uses the server's copy of the client optimizer's state, "
           "which only the cohort's mean gradient advances (Karimireddy et al. 2020)"},
          [](const declared::Values&) { return mime_lite(); }};
}

}  // namespace hansa::algorithm
