// The gradient of a loop: the forward pass pushes what each step needs on lists, and a `While` pops
// those and takes the steps back.
#include "hansa/autodiff/function_rules.h"
#include "hansa/autodiff/unfolded_function.h"
#include "hansa/graph/outline.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

Symbols part(const Symbols& all, size_t first, size_t count) {
  const auto begin = all.begin() + static_cast<int64_t>(first);
  return {begin, begin + static_cast<int64_t>(count)};
}

/// How a loop's node and its step belong together. The state comes first in the step's arguments.
struct Loop {
  Loop(EffectFinder& finder, const GradientContext& c)
      : node(c.outputs[0].node().def),
        reads_dataset(node.op == "ReduceDataset"),
        step(get_attr<FunctionRef>(node.attrs, reads_dataset ? "f" : "body")),
        effects(finder.of(step)),
        state(c.outputs.size()) {
    const size_t first = reads_dataset ? 1 : 0;
    components = effects.writes.size() + first - c.inputs.size();
    for (size_t argument = 0; argument < effects.writes.size(); ++argument) {
      const size_t input = argument < state       ? argument + first
                           : is_element(argument) ? 0
                                                  : argument + first - components;
      input_of.push_back(input);
      infos.push_back(is_fixed(argument) ? c.inputs[input].info()
                      : argument < state ? c.outputs[argument].info()
                                         : TensorInfo());
    }
  }

  bool is_element(size_t argument) const {
    return argument >= state && argument < state + components;
  }
  /// Whether every step is given the same.
  bool is_fixed(size_t argument) const {
    if (argument >= state) return !is_element(argument);
    const auto found = effects.passed.find(argument);
    return found != effects.passed.end() && found->second == argument;
  }

  Node node;
  bool reads_dataset;
  FunctionRef step;
  Effects effects;
  size_t state;
  size_t components = 0;
  std::vector<size_t> input_of;
  /// What holds for each argument at every step.
  std::vector<TensorInfo> infos;
};

class LoopGradient {
 public:
  explicit LoopGradient(const GradientContext& c)
      : c_(c), finder_(c.graph()), loop_(finder_, c), step_(finder_, loop_.step, loop_.infos) {}

  Symbols run() {
    const std::vector<bool> wanted = dependent_arguments();
    const Symbols seeds = make_seeds(wanted);
    const Symbols grads = step_.differentiate(wanted, seeds);
    Symbols found(c_.inputs.size());
    Symbols first;
    for (size_t argument = 0; argument < grads.size(); ++argument) {
      Symbol& last = found[loop_.input_of[argument]];
      if (argument < loop_.state) last = c_.output_grads[argument];
      if (grads[argument].is_valid()) check(argument);
      const bool is_carried = argument < loop_.state && seeds[argument].is_valid();
      if (!is_carried && !grads[argument].is_valid()) continue;
      const Symbol& own = step_.arguments()[argument];
      const Symbol& like = is_carried ? c_.outputs[argument] : c_.inputs[loop_.input_of[argument]];
      const DType dtype = is_carried ? own.dtype() : grads[argument].dtype();
      first.push_back(last.is_valid() ? last : zero_gradient(like, dtype));
      places_.push_back(loop_.input_of[argument]);
      // What all steps are given gets the sum of their gradients.
      before_.push_back(is_carried ? seeds[argument] : placeholders_like({&first.back(), 1})[0]);
      const Symbol grad = grads[argument].is_valid() ? grads[argument] : zero_gradient(own, dtype);
      after_.push_back(is_carried ? grad : graph().apply("AddN", {before_.back(), grad}));
    }
    if (first.empty()) return found;

    Symbols constants;
    for (const Symbol& tensor : step_.needs(after_)) {
      const auto argument = step_.place_of(tensor);
      const bool is_fixed = argument && loop_.is_fixed(*argument);
      (is_fixed ? fixed_ : kept_).push_back(tensor);
      if (is_fixed) constants.push_back(c_.inputs[loop_.input_of[*argument]]);
    }
    const Symbols record = extend_node(graph(), c_.outputs[0].node(),
                                       [&](const Symbols& inputs) { return forward(inputs); });
    const Symbols last = backward(joined(joined(record, first), constants));
    for (size_t index = 0; index < places_.size(); ++index)
      found[places_[index]] = last[record.size() + index];
    return found;
  }

 private:
  const GraphBuilder& graph() const { return finder_.graph(); }
  Symbol integer(int32_t value) const { return graph().constant(Tensor::scalar(value)); }

  /// At any step.
  std::vector<bool> dependent_arguments() const {
    std::vector<bool> wanted;
    for (size_t argument = 0; argument < loop_.input_of.size(); ++argument) {
      const DType dtype = step_.arguments()[argument].dtype();
      wanted.push_back(c_.wanted[loop_.input_of[argument]] &&
                       (can_vary(dtype) || dtype == DType::kResource));
    }
    for (std::vector<bool> known; std::exchange(known, wanted) != wanted;) {
      const Dependence dependence = step_.dependence(known);
      for (size_t argument = 0; argument < wanted.size(); ++argument) {
        if (dependence.depends(step_.arguments()[argument]) ||
            (argument < loop_.state && dependence.depends(step_.results()[argument])))
          wanted[argument] = true;
      }
    }
    return wanted;
  }

  /// For the parts of the state that change, and that a gradient reaches at any step.
  Symbols make_seeds(const std::vector<bool>& wanted) {
    const Dependence dependence = step_.dependence(wanted);
    Symbols carried(loop_.state);
    std::vector<bool> reached;
    for (const Symbol& grad : c_.output_grads) reached.push_back(grad.is_valid());
    Symbols results;
    for (size_t known = -1; std::exchange(known, results.size()) != results.size();) {
      for (size_t index = 0; index < loop_.state; ++index) {
        if (!reached[index] || !wanted[index] || loop_.is_fixed(index)) continue;
        if (!carried[index].is_valid()) results.push_back(step_.results()[index]);
        carried[index] = step_.arguments()[index];
      }
      reached = may_reach(finder_, dependence, results, step_.arguments());
    }
    return placeholders_like(carried);
  }

  void check(size_t argument) const {
    if (loop_.is_element(argument)) {
      throw ValueError(
          "its dataset depends on what is differentiated, and no gradient passes into a dataset; "
          "let the step use that tensor itself");
    }
    if (step_.arguments()[argument].dtype() == DType::kResource &&
        (loop_.effects.writes[argument] || !loop_.is_fixed(argument))) {
      throw ValueError(
          "its step changes a variable that the next step reads, and no gradient passes there; "
          "make that value a part of the loop's state");
    }
  }

  /// The loop as it was, which also gives the number of its steps and a list of each kept tensor.
  Symbols forward(const Symbols& inputs) {
    Symbols first = part(inputs, loop_.input_of[0], loop_.state);
    first.push_back(integer(0));
    for (const Symbol& kept : kept_) {
      first.push_back(graph().apply("EmptyTensorList", {integer(-1), integer(-1)},
                                    {{"element_dtype", kept.dtype()}}));
    }
    std::vector<TensorSpec> specs = specs_of(first);
    for (size_t index = 0; index < loop_.state; ++index)
      specs[index].shape = step_.arguments()[index].shape();
    const auto advance = [&](const Symbols& now, const Symbols& others) {
      const Symbols made = step_.forward(joined(part(now, 0, loop_.state), others), kept_);
      Symbols next = part(made, 0, loop_.state);
      next.push_back(now[loop_.state] + 1);
      for (size_t index = loop_.state; index < made.size(); ++index)
        next.push_back(graph().apply("TensorListPushBack", {now[index + 1], made[index]}));
      return next;
    };
    if (!loop_.reads_dataset) {
      const UnfoldedFunction test(finder_, get_attr<FunctionRef>(loop_.node.attrs, "cond"),
                                  loop_.infos);
      return loop_of(
          graph(), specs, first,
          [&](const Symbols& now) { return test.forward(part(now, 0, loop_.state)); },
          [&](const Symbols& now) { return advance(now, {}); });
    }
    const size_t start = graph().size();
    Symbols now;
    for (const TensorSpec& spec : specs) now.push_back(graph().placeholder(spec));
    const Symbols element =
        placeholders_like(part(step_.arguments(), loop_.state, loop_.components));
    const Symbols captured = part(inputs, 1 + loop_.state, inputs.size() - 1 - loop_.state);
    const Symbols next = advance(now, joined(element, captured));
    return reduce_dataset(inputs[0], first, start, joined(now, element), next);
  }

  /// The state has the number of steps that are left, the lists, the gradients and the constants.
  Symbols backward(const Symbols& first) const {
    const Symbols known = joined(joined(kept_, before_), fixed_);
    const Body step_back = [&](const Symbols& given) {
      return step_.backward(after_, known, given);
    };
    const size_t lists = kept_.size();
    const auto step = [&](Symbols now) {
      Symbols given = part(now, 1, now.size() - 1);
      now[0] = now[0] - 1;
      for (size_t index = 0; index < lists; ++index) {
        const BuiltNode& pop = graph().add("TensorListPopBack", {now[1 + index], integer(-1)},
                                           {{"element_dtype", kept_[index].dtype()},
                                            {"_output_shapes", shapes_of({now[0], kept_[index]})}});
        now[1 + index] = graph().output(pop, 0);
        given[index] = graph().output(pop, 1);
        given[index].refine_shape(kept_[index].shape());
      }
      // Batches differ in size. An engine plans a branch for the sizes that it is given.
      std::ranges::copy(
          loop_.reads_dataset ? branch(integer(0), given, {step_back}) : step_back(given),
          now.begin() + 1 + static_cast<int64_t>(lists));
      return now;
    };
    std::vector<TensorSpec> specs = specs_of(first);
    std::ranges::copy(specs_of(before_), specs.begin() + 1 + static_cast<int64_t>(lists));
    return loop_of(
        graph(), specs, first, [](const Symbols& now) { return Symbols{now[0] > 0}; }, step);
  }

  const GradientContext& c_;
  EffectFinder finder_;
  Loop loop_;
  UnfoldedFunction step_;
  /// The gradients that a step back takes and gives, and the node's inputs that they belong to.
  Symbols before_;
  Symbols after_;
  std::vector<size_t> places_;
  /// What a step back needs of the forward one: the same in each step, or another.
  Symbols fixed_;
  Symbols kept_;
};

}  // namespace

Symbols loop_gradient(const GradientContext& context) { return LoopGradient(context).run(); }

}  // namespace hansa::internal
