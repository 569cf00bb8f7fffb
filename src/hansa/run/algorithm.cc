#include "hansa/run/algorithm.h"

#include "hansa/base/random.h"

namespace hansa::program {

int64_t bytes_of(const Type& tensors) {
  int64_t bytes = 0;
  for (const Type& leaf : tensors.leaves())
    bytes += leaf.shape().elements() * static_cast<int64_t>(size_of(leaf.dtype()));
  return bytes;
}

Cohort Setup::draw(int64_t round) const {
  Cohort cohort{sample(round)};
  Metrics lost;
  if (simulate.is_active()) {
    SimulatedRound outcome =
        simulate_round(simulate, seed, round, *data.train, cohort.clients, workload());
    cohort.clients = std::move(outcome.reporting);
    lost.entries.push_back({"dropped", outcome.dropped});
    if (simulate.has_clock)
      lost.append({{{"late", outcome.late}, {"virtual_seconds", outcome.seconds}}});
    if (simulate.shortens_work()) lost.entries.push_back({"partial", outcome.partial});
  }
  cohort.metrics.entries.push_back({"clients", cohort.clients.size()});
  cohort.metrics.append(lost);
  return cohort;
}

Workload Setup::workload() const {
  Workload load{work.epochs, work.steps, work.batch_size};
  if (!model) return load;
  const learning::WeightRoles roles = learning::assign_roles(*model, options.roles);
  load.bytes = bytes_of(Type::tuple({model->weights, roles.sent.type(), roles.statistics.type()}));
  return load;
}

data::Batching Setup::batching(int64_t round) const {
  data::Batching batching = work;
  batching.shuffle_key = derive_key(derive_key(seed, "shuffle"), round);
  return batching;
}

Value Setup::batches(std::vector<size_t> cohort, int64_t round) const {
  data::StopAfter stop_after;
  if (simulate.shortens_work()) {
    stop_after = [settings = simulate, key = seed, round, load = workload()](const std::string& id,
                                                                             int64_t examples) {
      return simulate_client(settings, key, round, id, examples, load).steps;
    };
  }
  return data::cohort_batches(data.train, std::move(cohort), batching(round),
                              std::move(stop_after));
}

}  // namespace hansa::program
