// FedNova (Wang et al. 2020): a client that takes more steps does not count for more.
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

namespace {

/// The sum of the factors with which the optimizer applies the client's gradients, momentum and
/// all: how far a steady gradient takes it, in first steps.
Symbol length_of_descent(const Server& server, const Client& client) {
  // At zero no decay acts, and on a small gradient no clip.
  const Weights zero = server.weights[server.weights.names().back()].zeros();
  const Weights steady = zero.map([](const Symbol& x) { return x + 0x1p-10; });
  const Stepper optimizer = server.client_optimizer(zero);
  const auto step = [&](const Symbols& state, const Symbol& distance, const Symbols& /*batch*/) {
    const auto [next, moved] = optimizer.next(state, zero, steady);
    return std::tuple(next, distance + moved.dot(steady));
  };
  const auto first = std::tuple(optimizer.start(), scalar_like(client.steps(), 0));
  const Symbol unit = std::get<1>(step(std::get<0>(first), std::get<1>(first), {}));
  return where(equal(unit, 0), client.steps(), std::get<1>(client.fold(first, step)) / unit);
}

}  // namespace

Definition fed_nova() {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    const auto [directions, lengths] = cohort.map([&](const Client& client) {
      const Weights w = client.train(server.weights);
      const Symbol length = length_of_descent(server, client);
      return std::tuple((server.weights - w) / length, length);
    });
    server.step(lengths.mean(cohort.weights()) * directions.mean(cohort.weights()));
  };
  return {.name = "fed_nova",
          .round = round,
          .never_private = "its clients' numbers of steps would bypass the noise"};
}

BaselineDef fed_nova_def() {
  return {{"fed_nova",
           "FedAvg's over its number of steps, which counts SGD's momentum in. The server "
           "multiplies by the mean of those numbers (Wang et al. 2020)"},
          [](const declared::Values&) { return fed_nova(); }};
}

}  // namespace hansa::algorithm
