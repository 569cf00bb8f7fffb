// What `hansa.algorithm` is traced with.
#include <nanobind/stl/variant.h>

#include "bindings/declared.h"
#include "bindings/learning.h"

#include "hansa/learning/baselines.h"

namespace hansa::python {
namespace {

using algorithm::Built, algorithm::Client, algorithm::Cohort, algorithm::Definition;
using algorithm::Network, algorithm::Part, algorithm::Pass, algorithm::Results, algorithm::Server;
using algorithm::Weights;

void bind_weights(nb::module_& m) {
  nb::class_<Weights>(m, "Weights")
      .def("names", &Weights::names)
      .def("tensors", &Weights::tensors)
      .def("with_tensors", &Weights::with_tensors)
      .def("held", &Weights::held)
      .def("with_held", &Weights::with_held)
      .def("is_held_as", &Weights::is_held_as)
      .def("matching", &Weights::operator[])
      .def("without", &Weights::without)
      .def("replace", &Weights::replace)
      .def("zeros", &Weights::zeros)
      .def("named", &Weights::named)
      .def("has_statistics", &Weights::has_statistics);
  m.def("gradient", algorithm::gradient);
}

void bind_model(nb::module_& m) {
  nb::class_<Pass>(m, "Pass")
      .def("loss", &Pass::loss, nb::rv_policy::copy)
      .def("outputs", &Pass::outputs, nb::rv_policy::copy)
      .def("tap", &Pass::tap);
  nb::class_<Network>(m, "Network")
      .def("grad", &Network::grad)
      .def("train", &Network::train)
      .def("apply", &Network::apply)
      .def("batch_of", &Network::batch_of)
      .def("labels_of", &Network::labels_of)
      .def("tap_names",
           [](const Network& self, const Weights& weights) {
             return self.apply(weights, self.sample_batch()).tap_names();
           })
      .def("batch_type", [](const Network& self) { return self.model().batch; });
}

void bind_parties(nb::module_& m) {
  nb::class_<Server>(m, "Server")
      .def_prop_rw(
          "weights", [](const Server& self) { return self.weights; },
          [](const Server& self, const Weights& weights) { self.weights = weights; })
      .def("keep", [](const Server& self, const std::string& name,
                      const Part& first) { self.keep_part(name, first); })
      .def("get", [](const Server& self, const std::string& name) { return self.kept_part(name); })
      .def("set", [](const Server& self, const std::string& name,
                     const Part& value) { self.kept_part(name) = value; })
      .def("step", &Server::step)
      .def("report", [](const Server& self, const std::string& name,
                        const Symbols& value) { self.report(name, value); })
      .def("first_weights", &Server::first_weights)
      .def("round", &Server::round)
      .def("graph", &Server::graph, nb::rv_policy::copy)
      .def("check_visible", &Server::check_visible);
  using Gradient = std::function<Weights(Weights, Symbols)>;
  using Step = std::function<algorithm::Parts(algorithm::Parts, Symbols)>;
  nb::class_<Client>(m, "Client")
      .def("keep", [](const Client& self, const std::string& name,
                      const Part& first) { self.keep_part(name, first); })
      .def("get", [](const Client& self, const std::string& name) { return self.kept_part(name); })
      .def("set", [](const Client& self, const std::string& name,
                     const Part& value) { self.kept_part(name) = value; })
      .def("fold", [](const Client& self, const algorithm::Parts& first, const Step& step,
                      int64_t epochs) { return self.fold_parts(first, step, epochs); })
      .def(
          "train",
          [](const Client& self, const Weights& start, const std::optional<Gradient>& gradient,
             const std::optional<Weights>& only, int64_t epochs) {
            return self.train(start, {gradient.value_or(nullptr), only, epochs});
          },
          "start"_a, "gradient"_a.none(), "only"_a.none(), "epochs"_a)
      .def("loss", &Client::loss)
      .def("gradient", &Client::gradient)
      .def("steps", &Client::steps)
      .def("examples", &Client::examples);
  nb::class_<Results>(m, "Results")
      .def("sum", &Results::sum)
      .def(
          "mean",
          [](const Results& self, const std::optional<Results>& weight) {
            return self.mean(weight);
          },
          "weight"_a.none())
      .def("collect", &Results::collect);
  nb::class_<Cohort>(m, "Cohort")
      .def("map",
           [](const Cohort& self, const std::function<algorithm::Parts(Client)>& work) {
             return self.map_parts(work);
           })
      .def("examples", &Cohort::examples)
      .def("weights", &Cohort::weights)
      .def("size", &Cohort::size)
      .def("population", &Cohort::population);
}

Definition define(std::string name, const std::function<void(Network, Server, Cohort)>& round,
                  const std::optional<std::function<Weights(Network, Server, Client)>>& evaluate) {
  return {std::move(name), round, evaluate.value_or(nullptr)};
}

Definition baseline(const std::string& name, const nb::dict& given) {
  const algorithm::BaselineDef& def =
      declared::named(algorithm::baseline_defs(), name, "algorithm");
  const declared::Values values = values_of(def.declaration, given);
  def.declaration.check_bounds(values);
  return def.make(values);
}

}  // namespace

void bind_algorithm(nb::module_& m) {
  bind_weights(m);
  bind_model(m);
  bind_parties(m);
  const nb::class_<Definition> definition(m, "Definition");
  m.def("define", define, "name"_a, "round"_a, "evaluate"_a.none());
  m.def("baseline", baseline);
  nb::class_<Built>(m, "Built")
      .def("parts", [](const Built& built) { return parts_of(built.process); })
      .def_ro("own_weights", &Built::own_weights)
      .def("options_used", [](const Built& built) { return built.uses.options(); });
  m.def(
      "build",
      [](const learning::Model& model, const Definition& definition,
         const learning::TrainingOptions& options, std::optional<int64_t> population) {
        return build(model, definition, options, {population});
      },
      "model"_a, "definition"_a, "options"_a, "population"_a.none());
}

}  // namespace hansa::python
