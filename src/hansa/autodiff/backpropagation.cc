#include "hansa/autodiff/backpropagation.h"

#include "hansa/autodiff/function_rules.h"
#include "hansa/graph/outline.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using Terms = std::vector<Symbol>;

/// A Keras layer that is traced as one op tells TensorFlow that op's true gradient.
bool is_marked_layer(EffectFinder& finder, const GradientContext& c) {
  const auto is_own_op = [&](const Node& node) {
    const auto callee = finder.callee(node);
    const Function* function =
        callee ? finder.library_with(callee->name).find(callee->name) : nullptr;
    if (function == nullptr || !function->attrs.contains("_implements")) return false;
    const auto* op = function->attrs.at("_implements").get_if<FunctionRef>();
    return op != nullptr && op->name.starts_with("Hansa");
  };
  for (size_t index = 0; index < c.outputs.size(); ++index) {
    if (!c.output_grads[index].is_valid()) continue;
    if (index >= c.inputs.size()) return false;
    const Node& maker = c.inputs[index].node().def;
    if (maker.op != "BlockLSTMV2" && !is_own_op(maker)) return false;
  }
  return c.outputs[0].node().def.op == "IdentityN";
}

class Sweep {
 public:
  /// A sweep that only `looks` passes each tensor itself as its gradient, and refuses nothing.
  Sweep(EffectFinder& finder, const Dependence& dependence, bool looks)
      : finder_(finder),
        dependence_(dependence),
        looks_(looks),
        of_variables_(dependence.variable_count()) {}

  Terms run(std::span<const Symbol> ys, std::span<const Symbol> seeds, std::span<const Symbol> xs) {
    for (size_t index = 0; index < std::min(ys.size(), seeds.size()); ++index) {
      if (seeds[index].is_valid() && dependence_.depends(ys[index])) add(ys[index], seeds[index]);
    }
    // A node comes after its inputs, so going backwards meets it when its terms are complete.
    for (auto step = dependence_.steps().rbegin(); step != dependence_.steps().rend(); ++step) {
      const BuiltNode& node = graph().node(step->node);
      const std::string op = node.def.op;
      with_context([&] { return describe_node(node.def.name, op); },
                   [&] { propagate(node, *step); });
    }
    Terms grads;
    for (const Symbol& x : xs) {
      const auto variables = dependence_.variables(x);
      grads.push_back(total(variables.empty() ? terms(x) : of_variables_[variables[0]]));
    }
    return grads;
  }

 private:
  const GraphBuilder& graph() const { return finder_.graph(); }
  Terms& terms(const Symbol& tensor) { return of_tensors_[{tensor.node().id, tensor.index()}]; }

  /// Invalid if no gradient reaches it.
  Symbol total(Terms& terms) const {
    if (terms.size() > 1 && !looks_) terms = {graph().apply("AddN", terms)};
    return terms.empty() ? Symbol() : terms[0];
  }

  void refuse(std::string_view why) const {
    if (!looks_) throw ValueError("{}; put stop_gradient after it if none is meant to flow", why);
  }

  void add(const Symbol& tensor, const Symbol& grad) {
    const auto variables = dependence_.variables(tensor);
    if (variables.size() > 1)
      refuse("no gradient passes a handle that may be of several variables");
    if (is_complex(tensor.dtype())) refuse("no gradient passes complex numbers");
    for (const size_t variable : variables) of_variables_[variable].push_back(grad);
    if (!variables.empty()) return;
    if (!looks_) grad.refine_shape(tensor.shape());
    terms(tensor).push_back(grad);
  }

  /// Whether the node is an assignment that has been followed.
  bool undo_writes(const BuiltNode& node, const Dependence::Step& step, const Terms& inputs) {
    const Assignment assignment = assignment_of(node.def);
    if (assignment != Assignment::kNone && step.runs && step.written.size() == 1) {
      Terms& later = of_variables_[step.written[0]];
      if (!later.empty() && step.wanted[1]) {
        const Symbol grad = total(later);
        add(inputs[1], assignment == Assignment::kSubtract && !looks_ ? -grad : grad);
      }
      if (assignment == Assignment::kSet) later.clear();
      return true;
    }
    for (const size_t variable : step.written) {
      if (looks_ || of_variables_[variable].empty()) continue;
      throw ValueError(
          "it changes a variable or other state that is read later, and no gradient passes there; "
          "give the value on as a tensor, or put stop_gradient after that read");
    }
    return false;
  }

  void propagate(const BuiltNode& node, const Dependence::Step& step) {
    Terms inputs;
    for (const BuiltNode::Source& source : node.sources)
      inputs.push_back(graph().output(graph().node(source.node), source.index));
    if (undo_writes(node, step, inputs)) return;
    const Terms outputs = outputs_of(graph(), node);
    Terms output_grads;
    for (const Symbol& output : outputs) output_grads.push_back(total(terms(output)));
    if (std::ranges::none_of(output_grads, &Symbol::is_valid)) return;

    // Rules give these to the nodes that they add, of which the notes on this one are not true.
    Attrs attrs = node.def.attrs;
    std::erase_if(attrs, [](const auto& attr) { return attr.first.starts_with('_'); });
    const GradientContext context{attrs, inputs, outputs, output_grads, step.wanted};
    const size_t first = graph().size();
    const Terms grads = looks_ ? reached(step, context) : apply_rule(node, step, context);
    if (is_in_bfloat16(node.def.attrs)) put_in_bfloat16(graph(), first);
    for (size_t index = 0; index < grads.size(); ++index) {
      if (step.wanted[index] && grads[index].is_valid()) add(inputs[index], grads[index]);
    }
  }

  static Terms reached(const Dependence::Step& step, const GradientContext& c) {
    Terms grads(c.inputs.size());
    for (size_t output = 0; output < c.outputs.size(); ++output) {
      for (size_t input = 0; c.output_grads[output].is_valid() && input < grads.size(); ++input) {
        if (step.effects.reaches(input, output)) grads[input] = c.inputs[input];
      }
    }
    return grads;
  }

  Terms apply_rule(const BuiltNode& node, const Dependence::Step& step, const GradientContext& c) {
    if (step.reads_by_name) refuse("no gradient passes a variable that a function finds by name");
    const auto uses_state = [&](const Symbol& x) { return !dependence_.variables(x).empty(); };
    if (!step.runs && std::ranges::any_of(c.inputs, uses_state))
      refuse("it reads a variable both before and after the graph's initializers have run");
    const auto callee = finder_.callee(node.def);
    if ((has_own_gradient(node.def) && !is_marked_layer(finder_, c)) ||
        (callee && finder_.library_with(callee->name).gradients().contains(callee->name))) {
      throw ValueError(
          "the model gives it a gradient of its own, as tf.custom_gradient, a Keras train_step and "
          "jax.custom_vjp do, which is not in the graph and so cannot be differentiated; write it "
          "with stop_gradient instead");
    }
    // A function that stands as an op has no rule of its own.
    if (callee) return call_gradient(c);
    if (node.op == nullptr || !node.op->gradient) refuse("this op has no gradient");
    return node.op->gradient(c);
  }

  EffectFinder& finder_;
  const Dependence& dependence_;
  bool looks_;
  std::map<std::pair<size_t, int>, Terms> of_tensors_;
  /// Of the value that each has just after the node that the sweep has come to.
  std::vector<Terms> of_variables_;
};

}  // namespace

Terms backpropagate(EffectFinder& finder, const Dependence& dependence, std::span<const Symbol> ys,
                    std::span<const Symbol> seeds, std::span<const Symbol> xs) {
  return Sweep(finder, dependence, false).run(ys, seeds, xs);
}

std::vector<bool> may_reach(EffectFinder& finder, const Dependence& dependence,
                            std::span<const Symbol> ys, std::span<const Symbol> xs) {
  std::vector<bool> reached;
  for (const Symbol& grad : Sweep(finder, dependence, true).run(ys, ys, xs))
    reached.push_back(grad.is_valid());
  return reached;
}

Terms pull_back(const Formula& formula, std::span<const Symbol> inputs,
                const std::vector<bool>& wanted, std::span<const Symbol> seeds) {
  EffectFinder finder(inputs[0].graph());
  const GraphBuilder& graph = finder.graph();
  const size_t first = graph.size();
  // One input may be made of another, or be the same tensor.
  Terms copies;
  Terms xs;
  for (size_t index = 0; index < inputs.size(); ++index) {
    copies.push_back(graph.apply("Identity", {inputs[index]}));
    if (wanted[index]) xs.push_back(copies.back());
  }
  const Terms ys = formula(copies);
  return backpropagate(finder, Dependence(finder, {first, graph.size()}, xs), ys, seeds, copies);
}

Symbol zero_gradient(const Symbol& tensor, DType dtype) {
  const GraphBuilder& graph = tensor.graph();
  const bool is_handle = tensor.dtype() == DType::kResource;
  const Shape shape =
      is_handle ? tensor.info().spelled.value_or(Shape::unknown_rank()) : tensor.shape();
  if (shape.is_static() && dtype != DType::kVariant) return zeros(graph, {dtype, shape});
  return zeros_like(is_handle ? graph.apply("ReadVariableOp", {tensor}, {{"dtype", dtype}})
                              : tensor);
}

}  // namespace hansa::internal
