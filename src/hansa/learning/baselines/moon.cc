// MOON (Li et al. 2021): a contrastive loss holds representations near those of the server's model.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

namespace {

/// Each example's representation, as a row of length one.
Symbol directions(const Symbol& z) {
  const Symbol rows = reshape(z, {-1, z.shape().slice(1).elements()});
  return rows * rsqrt(maximum(reduce_sum(square(rows), {1}, true), 1e-16));
}

}  // namespace

Definition moon(double weight, double temperature, const std::string& representation) {
  learning::check_non_negative("contrastive_weight", weight);
  learning::check_positive("temperature", temperature);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const std::string tap = representation.empty() ? model.representation() : representation;
    const auto updates = cohort.map([&](const Client& client) {
      Weights& previous = client.keep("previous", server.first_weights());
      const auto contrastive = [&](const Weights& w, const Symbols& batch) {
        const Pass own = model.train(w, batch);
        const Symbol towards = directions(model.apply(server.weights, batch).tap(tap));
        const Symbol away = directions(model.apply(previous, batch).tap(tap));
        const Symbol margin = reduce_sum(directions(own.tap(tap)) * (away - towards), {1});
        const Symbol losses = margin.graph().apply("Softplus", {margin / temperature});
        return gradient(own.loss() + weight * reduce_mean(losses), w);
      };
      previous = client.train(server.weights, {contrastive});
      return server.weights - previous;
    });
    server.step(updates.mean(cohort.weights()));
  };
  return {.name = "moon", .round = round, .allows_local = false};
}

BaselineDef moon_def() {
  return {.declaration =
              {"moon",
               "Like FedAvg's, with a loss that draws each representation towards that of the "
               "server's model, and away from that of the client's last one (Li et al. 2021)",
               {declared::number("contrastive_weight", 1), declared::number("temperature", 0.5),
                declared::text("representation").or_absent()}},
          .make =
              [](const declared::Values& v) {
                return moon(v.number("contrastive_weight"), v.number("temperature"),
                            v.has("representation") ? v.text("representation") : "");
              },
          .keeps_client_state = true};
}

}  // namespace hansa::algorithm
