// FedBuff, reconstruction, k-means and personalisation, in the submodule `learning`.
#include <nanobind/stl/array.h>

#include "bindings/learning.h"
#include "hansa/learning/fed_buff.h"
#include "hansa/learning/fed_recon.h"
#include "hansa/learning/kmeans.h"
#include "hansa/learning/personalization.h"
#include "hansa/learning/sequences.h"

namespace hansa::python {
namespace {

using namespace learning;

/// `trip` gives the seconds, and whether the client reports. The result has the client, the
/// staleness and the weights of each arrival, and the number of lost trips.
auto next_buffer(FedBuffSchedule& schedule, const Value& weights,
                 const std::function<std::pair<double, bool>(size_t, int64_t)>& trip) {
  FedBuffSchedule next = schedule;
  const Buffer buffer = next.next(weights, [&](size_t client, int64_t number) {
    const auto [seconds, reports] = trip(client, number);
    return Trip{seconds, reports};
  });
  schedule = std::move(next);
  std::vector<std::tuple<size_t, int32_t, Value>> arrivals;
  arrivals.reserve(buffer.arrivals.size());
  for (const Buffer::Arrival& arrival : buffer.arrivals)
    arrivals.emplace_back(arrival.client, arrival.staleness, arrival.weights);
  return std::pair(std::move(arrivals), buffer.lost);
}

void bind_fed_buff(nb::module_& m) {
  m.def("fed_buff", [](const Model& model, const TrainingOptions& options, double exponent) {
    return parts_of(build_fed_buff(model, options, exponent));
  });
  nb::class_<FedBuffSchedule>(m, "FedBuffSchedule")
      .def(
          "__init__",
          [](FedBuffSchedule* self, size_t population, size_t concurrency, size_t buffer_size,
             std::optional<int64_t> max_staleness, uint64_t seed) {
            new (self) FedBuffSchedule(population, {concurrency, buffer_size, max_staleness, seed});
          },
          "population"_a, "concurrency"_a, "buffer_size"_a, "max_staleness"_a.none(), "seed"_a)
      .def("next", next_buffer)
      .def("seconds", &FedBuffSchedule::seconds)
      .def("state", &FedBuffSchedule::state)
      .def("restore", [](FedBuffSchedule& schedule, const Value& state) {
        const Value& versions = state["versions"];
        schedule.restore(state, versions.size() == 0 ? Type() : type_of(versions[0]["weights"]));
      });
}

void bind_reconstruction(nb::module_& m) {
  m.def(
      "split_batches",
      [](const Type& batch, int64_t first_epochs, std::optional<int64_t> first_steps,
         int64_t epochs, std::optional<int64_t> steps, bool alternate) {
        return split_batches(batch, {alternate, first_epochs, first_steps, epochs, steps});
      },
      "batch"_a, "first_epochs"_a, "first_steps"_a.none(), "epochs"_a, "steps"_a.none(),
      "alternate"_a);
  m.def(
      "fed_recon",
      [](const Model& model, const TrainingOptions& options, const Optimizer& optimizer,
         const Computation& split, const std::optional<Expr>& weight) {
        return parts_of(
            build_fed_recon(model, options, {optimizer, split, computation_of(weight)}));
      },
      "model"_a, "options"_a, "optimizer"_a, "split"_a, "weight"_a.none());
  m.def(
      "fed_recon_eval",
      [](const RoleRule& roles, const Optimizer& optimizer, const Computation& split,
         const Model& model, const std::optional<Parts>& distributor,
         const std::optional<Parts>& metrics) {
        return parts_of(build_fed_recon_eval(model, roles, {optimizer, split},
                                             process_of<DistributionProcess>(distributor),
                                             process_of<AggregationProcess>(metrics)));
      },
      "roles"_a, "optimizer"_a, "split"_a, "model"_a, "distributor"_a.none(), "metrics"_a.none());
}

}  // namespace

void bind_learning_variants(nb::module_& m) {
  bind_fed_buff(m);
  bind_reconstruction(m);
  m.def(
      "fed_kmeans",
      [](int64_t clusters, const Shape& point, std::optional<std::array<int64_t, 2>> seed,
         const std::optional<Parts>& distributor, const aggregators::Factory& sum) {
        return parts_of(build_fed_kmeans(
            clusters, point, {seed, process_of<DistributionProcess>(distributor), sum}));
      },
      "clusters"_a, "point"_a, "seed"_a.none(), "distributor"_a.none(), "sum"_a);
  m.def("example_type", learning::example_type);
  m.def("evaluate_untuned",
        [](const Model& model, int64_t batch_size) { return evaluate_untuned(model, batch_size); });
  m.def("fine_tune", [](const Model& model, const Optimizer& optimizer, int64_t epochs,
                        int64_t batch_size, const RoleRule& roles) {
    return fine_tune(model, {optimizer, epochs, batch_size, roles});
  });
  m.def("personalization_eval", build_personalization_eval);
}

}  // namespace hansa::python
