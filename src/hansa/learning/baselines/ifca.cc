// IFCA (Ghosh et al. 2020): the server has several models, and a client trains the one that fits it
// best.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"

namespace hansa::algorithm {

namespace {

/// The first is the server's weights.
std::vector<Weights*> models_of(const Server& server, int64_t clusters) {
  std::vector<Weights*> models = {&server.weights};
  for (int64_t j = 1; j < clusters; ++j)
    models.push_back(&std::get<Weights>(server.kept_part(fmt::format("cluster_{}", j))));
  return models;
}

std::vector<Weights*> keep_models(const Network& model, const Server& server, int64_t clusters) {
  if (model.averages_statistics())
    throw ValueError(
        "ifca's models cannot share statistics, such as batch norm's; make those alone local, as "
        "\"*.running_*\" or \"*moving_*\" does");
  for (int64_t j = 1; j < clusters; ++j) server.keep(fmt::format("cluster_{}", j), server.weights);
  return models_of(server, clusters);
}

std::vector<Symbol> memberships(const Symbol& cluster, int64_t clusters) {
  std::vector<Symbol> each;
  each.reserve(static_cast<size_t>(clusters));
  for (int64_t j = 0; j < clusters; ++j) each.push_back(equal(cluster, static_cast<double>(j)));
  return each;
}

Weights model_of(const std::vector<Weights*>& models, const Symbol& cluster) {
  Weights chosen = *models[0];
  for (size_t j = 1; j < models.size(); ++j)
    chosen = where(equal(cluster, static_cast<double>(j)), *models[j], chosen);
  return chosen;
}

/// The models start alike, and so part through the lots that settle a tie.
Symbol best_of(const std::vector<Weights*>& models, const Client& client) {
  std::vector<Symbol> each;
  each.reserve(models.size());
  for (const Weights* weights : models) each.push_back(client.loss(*weights));
  const Symbol losses = stack(each);
  const Symbol lots = 1 + random_uniform(shape_of(losses));
  return argmax(lots * cast(equal(losses, reduce_min(losses)), lots.dtype()), 0);
}

}  // namespace

Definition ifca(int64_t clusters) {
  learning::check_count("clusters", clusters);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const std::vector<Weights*> models = keep_models(model, server, clusters);
    const auto [updates, members] = cohort.map([&](const Client& client) {
      const Symbol best = best_of(models, client);
      client.keep("cluster", Symbols(scalar_like(best, 0))) = best;
      const Weights start = model_of(models, best);
      return std::tuple(start - client.train(start), memberships(best, clusters));
    });
    for (int64_t j = 0; j < clusters; ++j)
      *models[j] = where(members[j].sum() > 0, *models[j] - updates.mean(members[j]), *models[j]);
  };
  const auto evaluate = [=](const Network&, const Server& server, const Client& client) {
    return model_of(models_of(server, clusters), client.kept<Symbols>("cluster"));
  };
  return {.name = "ifca",
          .round = round,
          .evaluate = evaluate,
          .never_private = "the clusters that its clients choose would bypass the noise",
          .never_aggregated = "each cluster has a mean of its own, which may be of one client"};
}

BaselineDef ifca_def() {
  return {.declaration = {"ifca",
                          "FedAvg's, for the one of the server's `clusters` models that has the "
                          "lowest loss on its examples (Ghosh et al. 2020)",
                          {declared::integer("clusters", 2).within(1, 100)}},
          .make = [](const declared::Values& v) { return ifca(v.integer("clusters")); },
          .keeps_client_state = true,
          .has_shared_model = false,
          .has_weighting = false,
          .has_server_optimizer = false};
}

}  // namespace hansa::algorithm
