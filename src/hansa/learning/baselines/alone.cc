// Training without federation, which federated algorithms are compared with.
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

namespace {

Weights go_on(const Network& model, const Server& server, const Client& client,
              const Weights& start) {
  const Stepper optimizer = server.client_optimizer(start);
  Symbols& kept = client.keep("optimizer", optimizer.first_saved());
  const auto step = [&](const Symbols& state, const Weights& w, const Symbols& batch) {
    return optimizer.next(state, w, model.grad(w, batch));
  };
  const auto [state, w] = client.fold(std::tuple(optimizer.resumed(kept), start), step);
  kept = optimizer.saved(state);
  return w;
}

}  // namespace

Definition local() {
  const auto round = [](const Network& model, const Server& server, const Cohort& cohort) {
    cohort.map([&](const Client& client) {
      Weights& own = client.keep("own", server.weights);
      own = go_on(model, server, client, own);
      return std::tuple();
    });
  };
  return {.name = "training alone",
          .round = round,
          .evaluate = kept_by_client("own"),
          .allows_local = false};
}

Definition central() {
  const auto round = [](const Network& model, const Server& server, const Cohort& cohort) {
    const auto work = [&](const Client& client) {
      return go_on(model, server, client, server.weights);
    };
    server.weights = cohort.map(work).mean();
  };
  return {.name = "training alone", .round = round, .allows_local = false};
}

}  // namespace hansa::algorithm
