// Optimizers and schedules: the built-in ones, and those that Python has traced into computations.
#include "bindings/declared.h"
#include "bindings/learning.h"
#include "hansa/learning/optimizer_defs.h"
#include "hansa/learning/schedule_defs.h"
#include "hansa/local/leafwise.h"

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
                           const Tracer& set_hparams, bool is_elementwise) {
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
          },
          is_elementwise};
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

/// `(<weights,gradients,float32> -> gradients)`, for the parameter `name` of any optimizer.
Computation adjusted_gradients(const std::string& name, const Type& tensors) {
  return local_computation(
      Type::tuple({tensors, tensors, DType::kFloat32}),
      [&](const Symbols& weights, const Symbols& gradients, const Symbols& amount) {
        if (gradients.leaves().empty()) return gradients;
        if (name == "weight_decay") return decayed_gradients(weights, gradients, amount.symbol());
        return leafwise::clip_by_norm(gradients, amount.symbol());
      });
}

/// `(int32 -> float32)`
Computation declared_schedule(const std::string& kind, double rate, const nb::dict& given) {
  const ScheduleDef& def = declared::named(schedule_defs(), kind, "schedule");
  const declared::Values values = values_of(def.declaration, given);
  def.declaration.check_bounds(values);
  const Schedule schedule = def.make(rate, values);
  return local_computation(DType::kInt32,
                           [&](const Symbols& round) { return Symbols(schedule(round.symbol())); });
}

Optimizer scheduled(const Optimizer& inner, const Computation& rate) {
  return with_schedule(inner, [rate](const Symbol& round) {
    return splice(rate, Symbols(round), round.graph()).symbol();
  });
}

}  // namespace

void bind_learning_optimizers(nb::module_& m) {
  nb::class_<Optimizer>(m, "Optimizer")
      .def("initial_state", initial_state)
      .def("step", optimizer_step)
      .def_ro("is_elementwise", &Optimizer::is_elementwise)
      .def("with_schedule", scheduled)
      .def("without_hparams", [](const Optimizer& all) {
        return Optimizer{.initial_state = all.initial_state,
                         .next = all.next,
                         .is_elementwise = all.is_elementwise};
      });
  m.def("traced_optimizer", traced_optimizer);
  m.def("adjusted_gradients", adjusted_gradients);
  m.def("declared_schedule", declared_schedule);
  m.def("schedule_defaults", [](const std::string& kind) {
    return defaults_of(declared::named(schedule_defs(), kind, "schedule").declaration);
  });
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
