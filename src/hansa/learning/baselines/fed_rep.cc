// FedRep (Collins et al. 2021): clients share a body, and each has a head of its own.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

Definition fed_rep(const std::string& head, int64_t head_epochs) {
  learning::check_count("head_epochs", head_epochs);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const Weights first_head = server.weights[head.empty() ? model.head() : head];
    const Weights body = server.weights.without(first_head);
    if (body.names().empty()) throw ValueError("the head is the whole model, so nothing is shared");
    const auto updates = cohort.map([&](const Client& client) {
      Weights& own = client.keep("head", first_head);
      const Weights w =
          client.train(server.weights.replace(own), {.only = own, .epochs = head_epochs});
      own = w.only(own);
      return body - client.train(w, {.only = body}).only(body);
    });
    server.step(updates.mean(cohort.weights()));
  };
  return {
      .name = "fed_rep", .round = round, .evaluate = kept_by_client("head"), .allows_local = false};
}

BaselineDef fed_rep_def() {
  return {.declaration = {"fed_rep",
                          "That of the body, which it trains after it has trained a head of its "
                          "own (Collins et al. 2021)",
                          {declared::text("head").or_absent(),
                           declared::integer("head_epochs", 1).within(1)}},
          .make =
              [](const declared::Values& v) {
                return fed_rep(v.has("head") ? v.text("head") : "", v.integer("head_epochs"));
              },
          .keeps_client_state = true,
          .has_shared_model = false};
}

}  // namespace hansa::algorithm
