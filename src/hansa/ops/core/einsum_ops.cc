// Einstein summation of one tensor or two.
#include "hansa/graph/precision.h"
#include "hansa/ops/core/einsum_plan.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"

namespace hansa::internal {
namespace {

/// Stands for the ellipsis in a term.
constexpr char kRest = '.';

struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

bool has(const std::string& term, char label) { return term.find(label) != std::string::npos; }

std::string parse_term(std::string term) {
  const size_t at = term.find("...");
  if (at != std::string::npos) term.erase(at, 2);
  if (std::ranges::count(term, kRest) != (at == std::string::npos ? 0 : 1))
    throw ValueError("a term of the equation may have one ellipsis and no other dot, got {:?}",
                     term);
  return term;
}

std::string spell(std::string term) {
  if (has(term, kRest)) term.insert(term.find(kRest), "..");
  return term;
}

Equation parse_equation(const Attrs& attrs, size_t inputs) {
  const auto& text = get_attr<std::string>(attrs, "equation");
  const size_t arrow = text.find("->");
  if (arrow == std::string::npos || arrow != text.rfind("->"))
    throw ValueError("the equation must have exactly one '->', got {:?}", text);
  const std::string terms = text.substr(0, arrow);
  if (inputs > 2 || static_cast<size_t>(std::ranges::count(terms, ',')) + 1 != inputs) {
    throw ValueError("there must be one input or two, with a term each; got {} for {:?}", inputs,
                     text);
  }
  const size_t comma = terms.find(',');
  Equation equation{{parse_term(terms.substr(0, comma))}, parse_term(text.substr(arrow + 2))};
  if (inputs == 2) equation.inputs.push_back(parse_term(terms.substr(comma + 1)));
  return equation;
}

/// The axes of an ellipsis are labelled -1, -2 and so on from its end.
Labels label_axes(const std::string& term, int rest_rank) {
  Labels labels;
  for (const char label : term) {
    if (label != kRest) labels.push_back(static_cast<unsigned char>(label));
    for (int axis = -rest_rank; label == kRest && axis < 0; ++axis) labels.push_back(axis);
  }
  return labels;
}

/// The dimensions that the term's ellipsis stands for.
Shape rest_of(const std::string& term, const Shape& shape) {
  const bool open = has(term, kRest);
  const int named = static_cast<int>(term.size()) - (open ? 1 : 0);
  if (open ? shape.rank() < named : shape.rank() != named)
    throw ValueError("the term {:?} does not fit an input of shape {}", spell(term), shape);
  const int first = open ? static_cast<int>(term.find(kRest)) : 0;
  return shape.slice(first, first + shape.rank() - named);
}

/// Every input has a rank.
Contraction resolve(const OpCall& call, const Equation& equation) {
  Contraction all{.in_bfloat16 = is_in_bfloat16(call.attrs)};
  Shape rest;
  for (size_t input = 0; input < equation.inputs.size(); ++input) {
    const Shape& shape = call.shape(input);
    const Shape own_rest = rest_of(equation.inputs[input], shape);
    rest = broadcast_shapes(rest, own_rest);
    const Labels labels = label_axes(equation.inputs[input], own_rest.rank());
    Labels& kept = all.inputs.emplace_back();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int label = labels[axis];
      // To lack an axis is to be broadcast along it.
      if (label >= 0 || shape[axis] != 1) kept.push_back(label);
      if (label < 0) continue;
      int64_t& size = all.sizes.emplace(label, shape[axis]).first->second;
      if (!Shape{size}.merge({shape[axis]})) {
        throw ValueError("the label {:?} has the size {}, but also {} in input {} of shape {}",
                         static_cast<char>(label), size, shape[axis], input, shape);
      }
      size = std::max(size, shape[axis]);
    }
  }
  if (rest.rank() > 0 && !has(equation.output, kRest))
    throw ValueError("the inputs' ellipsis stands for {}, but the result has no ellipsis", rest);
  for (int axis = -rest.rank(); axis < 0; ++axis) all.sizes[axis] = rest[axis];
  all.output = label_axes(equation.output, rest.rank());
  for (const int label : all.output) {
    if (!all.sizes.contains(label))
      throw ValueError("the result's label {:?} is in no input", static_cast<char>(label));
  }
  return all;
}

void infer_einsum(const OpCall& call) {
  const Equation equation = parse_equation(call.attrs, call.inputs.size());
  for (const TensorInfo& input : call.inputs) {
    if (!input.shape.has_rank()) return;
  }
  const Contraction all = resolve(call, equation);
  call.outputs[0].shape = all.shape(all.output);
}

Symbol sum_to(const std::string& term, const Symbol& x, const std::string& result) {
  return term == result ? x : einsum(spell(term) + "->" + spell(result), {x});
}

Symbol input_gradient(const GradientContext& c, const Equation& equation, size_t input) {
  const std::string& own = equation.inputs[input];
  const bool alone = equation.inputs.size() == 1;
  const std::string others = equation.output + (alone ? "" : equation.inputs[1 - input]);
  // The ellipsis goes first, where broadcasting can be undone.
  std::string shared = has(equation.output, kRest) ? "." : "";
  bool summed_alone = false;
  for (const char label : own) {
    if (label == kRest || has(shared, label)) continue;
    if (has(others, label)) shared += label;
    summed_alone = summed_alone || !has(others, label);
  }
  Symbol grad = alone ? sum_to(equation.output, c.grad(), shared)
                      : einsum(fmt::format("{},{}->{}", spell(equation.output),
                                           spell(equation.inputs[1 - input]), spell(shared)),
                               {c.grad(), c.inputs[1 - input]});
  if (!alone && has(shared, kRest)) grad = unbroadcast(grad, sum_to(own, c.inputs[input], shared));
  if (!summed_alone) return sum_to(shared, grad, own);
  return einsum(fmt::format("{},{}->{}", spell(shared), spell(own), spell(own)),
                {grad, ones_like(c.inputs[input])});
}

}  // namespace

Contraction resolve_einsum(const OpCall& call) {
  return resolve(call, parse_equation(call.attrs, call.inputs.size()));
}

void register_einsum_ops(OpRegistry& ops) {
  ops.add(
      "Einsum(inputs: N*T) -> (output: T)",
      {.accepts = is_numeric,
       .infer = infer_einsum,
       .prepare =
           [](const OpCall& call) { return plan_contraction(call.dtype(0), resolve_einsum(call)); },
       .gradient =
           [](const GradientContext& c) {
             const Equation equation = parse_equation(c.attrs, c.inputs.size());
             std::vector<Symbol> grads(c.inputs.size());
             for (size_t input = 0; input < grads.size(); ++input) {
               if (c.wanted[input]) grads[input] = input_gradient(c, equation, input);
             }
             return grads;
           }});
}

}  // namespace hansa::internal
