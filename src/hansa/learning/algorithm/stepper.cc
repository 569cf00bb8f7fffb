#include "hansa/learning/algorithm/stepper.h"

#include <algorithm>

#include "hansa/language/computation.h"
#include "hansa/learning/algorithm/session.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::algorithm {

Stepper::Stepper(learning::Optimizer optimizer, const Weights& like, Symbols hparams)
    : optimizer_(std::move(optimizer)),
      like_(like),
      hparams_(std::move(hparams)),
      structure_(internal::Session::structure_of(like)) {
  if (like.held().empty()) throw ValueError("an optimizer needs at least one tensor to train");
}

Symbols Stepper::as_given(const Weights& weights) const {
  const Weights own = weights.only(like_);
  return Symbols::from_leaves(optimizer_.is_elementwise ? own.held() : own.tensors(), structure_);
}

Symbols Stepper::tuned(const Symbols& state) const {
  if (hparams_.size() == 0) return state;
  Symbols all = optimizer_.get_hparams(state);
  for (const NamedSymbols& field : hparams_.fields())
    all = field.name.empty() ? hparams_ : leafwise::with_field(all, field.name, field.value);
  return optimizer_.set_hparams(state, all);
}

Symbols Stepper::start() const {
  return tuned(optimizer_.initial_state(like_.held()[0].graph(), as_given(like_).type()));
}

std::tuple<Symbols, Weights> Stepper::next(const Symbols& state, const Weights& weights,
                                           const Weights& gradient) const {
  const learning::OptimizerStep step =
      optimizer_.next(state, as_given(weights), as_given(gradient));
  const std::vector<Symbol> tensors = step.weights.leaves();
  return {step.state, weights.replace(optimizer_.is_elementwise ? like_.with_held(tensors)
                                                                : like_.with_tensors(tensors))};
}

Symbol Stepper::hparam(const std::string& name) const {
  const Symbols all = optimizer_.get_hparams(start());
  if (std::ranges::count(all.fields(), name, &NamedSymbols::name) == 0)
    throw ValueError("the algorithm needs the optimizer's {}, which is not in its state", name);
  return cast(all[name], DType::kFloat32);
}

Symbols Stepper::with_slots(const Symbols& state, bool to_held) const {
  if (!optimizer_.is_elementwise || !internal::Session::has_layouts(like_)) return state;
  // A state for vectors whose lengths all differ tells which weight each of its tensors is for.
  constexpr int64_t kShortest = 2;
  const GraphBuilder graph = like_.held()[0].graph();
  std::vector<Symbol> vectors;
  for (const Symbol& x : like_.held())
    vectors.push_back(zeros(graph, {x.dtype(), {std::ssize(vectors) + kShortest}}));
  const std::vector<Symbol> probes =
      optimizer_.initial_state(graph, Symbols::from_leaves(vectors, structure_).type()).leaves();
  std::vector<Symbol> leaves = state.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    const Shape& shape = probes.at(index).shape();
    if (shape.rank() != 1 || shape[0] < kShortest) continue;
    const Weights one = internal::Session::one_of(like_, shape[0] - kShortest);
    leaves[index] = to_held ? one.with_tensors({leaves[index]}).held()[0]
                            : one.with_held({leaves[index]}).tensors()[0];
  }
  return state.with_leaves(leaves);
}

Symbols Stepper::first_saved() const { return saved(Stepper(optimizer_, like_).start()); }
Symbols Stepper::saved(const Symbols& state) const { return with_slots(state, false); }
Symbols Stepper::resumed(const Symbols& saved) const { return tuned(with_slots(saved, true)); }

}  // namespace hansa::algorithm
