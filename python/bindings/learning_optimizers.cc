// Optimizers: the built-in ones, and those that Python has traced into computations.
#include "bindings/declared.h"
#include "bindings/learning.h"
#include "hansa/learning/optimizer_defs.h"

namespace hansa::python {
namespace {

using namespace learning;

/// With no tensor in the argument there is no graph to build in, and the result is `otherwise`.
Symbols splice_or(const std::function<Computation()>& trace, const Symbols& argument,
                  const Symbols& otherwise = {}) {
  const std::vector<Symbol> leaves = argument.leaves();
  return leaves.empty() ? otherwise : splice(trace(), argument, leaves[0].graph());
}

/// Each function traces one of an optimizer's methods for the type of its arguments.
using Tracer = std::function<Computation(const Type&)>;

Optimizer traced_optimizer(const Tracer& initialize, const Tracer& next, const Tracer& get_hparams,
                           const Tracer& set_hparams) {
  return {[=](const GraphBuilder& graph, const Type& weights) {
            return splice(initialize(weights), {}, graph);
          },
          [=](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
            const Symbols all = Symbols::tuple({state, weights, gradients});
            const Symbols step = splice_or([&] { return next(all.type()); }, all, all);
            return OptimizerStep{state.with_leaves(step[0].leaves()),
                                 weights.with_leaves(step[1].leaves())};
          },
          [=](const Symbols& state) {
            return splice_or([&] { return get_hparams(state.type()); }, state);
          },
          [=](const Symbols& state, const Symbols& hparams) {
            const Symbols all = Symbols::tuple({state, hparams});
            return splice_or([&] { return set_hparams(all.type()); }, all, state);
          }};
}

Computation initial_state(const Optimizer& optimizer, const Type& weights) {
  return local_computation(
      [&](const GraphBuilder& graph) { return optimizer.initial_state(graph, weights); });
}

/// `(<state,weights,gradients> -> <state,weights>)`
Computation optimizer_step(const Optimizer& optimizer, const Type& weights) {
  return local_computation(
      Type::tuple({initial_state(optimizer, weights).type().result(), weights, weights}),
      [&](const Symbols& state, const Symbols& values, const Symbols& gradients) {
        const OptimizerStep step = optimizer.next(state, values, gradients);
        return Symbols::tuple({step.state, step.weights});
      });
}

}  // namespace

void bind_learning_optimizers(nb::module_& m) {
  nb::class_<Optimizer>(m, "Optimizer")
      .def("initial_state", initial_state)
      .def("step", optimizer_step)
      .def("without_hparams", [](const Optimizer& all) {
        return Optimizer{all.initial_state, all.next};
      });
  m.def("traced_optimizer", traced_optimizer);
  m.def("optimizer_defaults", [](const std::string& kind) {
    return defaults_of(declared::named(optimizer_defs(), kind, "optimizer").declaration);
  });
  m.def("declared_optimizer", [](const std::string& kind, const nb::dict& given) {
    const OptimizerDef& def = declared::named(optimizer_defs(), kind, "optimizer");
    const declared::Values values = values_of(def.declaration, given);
    def.declaration.check_bounds(values);
    return def.make(values);
  });
}

}  // namespace hansa::python
