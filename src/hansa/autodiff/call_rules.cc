// The gradients of calls and of branches.
#include "hansa/autodiff/function_rules.h"
#include "hansa/autodiff/unfolded_function.h"
#include "hansa/graph/outline.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

std::vector<TensorInfo> infos_of(std::span<const Symbol> tensors) {
  std::vector<TensorInfo> infos(tensors.size());
  std::ranges::transform(tensors, infos.begin(), &Symbol::info);
  return infos;
}

/// One call of a function, and the way back.
struct Call {
  /// The arguments are the node's inputs from `first` on.
  Call(EffectFinder& finder, const FunctionRef& callee, const GradientContext& c, int first)
      : function(finder, callee, infos_of(c.inputs.subspan(first))),
        seeds(placeholders_like(c.output_grads)),
        grads(function.differentiate({c.wanted.begin() + first, c.wanted.end()}, seeds)) {}

  /// For when `grads` are final.
  void choose_kept() {
    for (const Symbol& tensor : function.needs(grads)) {
      if (!function.place_of(tensor)) kept.push_back(tensor);
    }
  }

  Symbols backward(const Symbols& arguments, std::span<const Symbol> output_grads,
                   const Symbols& values) const {
    return function.backward(grads, joined(joined(function.arguments(), seeds), kept),
                             joined(joined(arguments, output_grads), values));
  }

  UnfoldedFunction function;
  Symbols seeds;
  Symbols grads;
  /// What the forward pass must hand over.
  Symbols kept;
};

using Branch = std::function<Symbols(size_t which, const Symbols& arguments)>;

/// Chooses among `count` branches as `like` does, by the first input.
Symbols add_choice(const Node& like, size_t count, const Symbols& inputs, const Branch& branch) {
  const GraphBuilder& graph = inputs[0].graph();
  AttrList functions;
  Symbols results;
  std::vector<Shape> shapes;
  for (size_t which = 0; which < count; ++which) {
    functions.functions.push_back(closed_function(
        graph, specs_of({inputs.begin() + 1, inputs.end()}),
        [&](const Symbols& arguments) { return branch(which, arguments); }, results));
    if (which == 0) shapes = shapes_of(results);
    for (size_t index = 0; index < shapes.size(); ++index) {
      const Shape& own = results[index].shape();
      if (own.rank() != shapes[index].rank()) shapes[index] = Shape::unknown_rank();
      for (int axis = 0; axis < shapes[index].rank(); ++axis) {
        if (own[axis] != shapes[index][axis])
          shapes[index] = shapes[index].with_dim(axis, kUnknown);
      }
    }
  }
  Attrs attrs = {{"Tout", dtypes_of(results)}, {"output_shapes", shapes}};
  if (like.op.ends_with("Case")) {
    attrs["branches"] = functions;
    return outputs_of(graph, graph.add("Case", inputs, std::move(attrs)));
  }
  attrs["then_branch"] = functions.functions[0];
  attrs["else_branch"] = functions.functions[1];
  return outputs_of(graph, graph.add("If", inputs, std::move(attrs)));
}

/// A branch gives an optional for each tensor that any branch keeps, and fills its own.
Symbols keeping_branch(const std::vector<Call>& calls, size_t which, const Symbols& arguments) {
  const GraphBuilder& graph = calls[which].function.results()[0].graph();
  Symbols results = calls[which].function.forward(arguments, calls[which].kept);
  const size_t count = calls[which].function.results().size();
  const Symbols kept(results.begin() + static_cast<int64_t>(count), results.end());
  results.resize(count);
  for (size_t other = 0; other < calls.size(); ++other) {
    for (size_t index = 0; index < calls[other].kept.size(); ++index) {
      results.push_back(other == which ? graph.apply("OptionalFromValue", {kept[index]})
                                       : graph.apply("OptionalNone", {}));
    }
  }
  return results;
}

}  // namespace

Symbols call_gradient(const GradientContext& c) {
  const BuiltNode& node = c.outputs[0].node();
  EffectFinder finder(c.graph());
  Call call(finder, finder.callee(node.def).value(), c, 0);
  call.choose_kept();
  const auto keeping = [&](const Symbols& given) {
    return call.function.forward(given, call.kept);
  };
  const Symbols values = call.kept.empty() ? Symbols() : extend_node(c.graph(), node, keeping);
  return call.backward({c.inputs.begin(), c.inputs.end()}, c.output_grads, values);
}

Symbols branch_gradient(const GradientContext& c) {
  const GraphBuilder& graph = c.graph();
  const BuiltNode& node = c.outputs[0].node();
  const Node like = node.def;
  EffectFinder finder(graph);
  std::vector<Call> calls;
  for (const FunctionRef& branch : branches_of(like)) calls.emplace_back(finder, branch, c, 1);

  // Each branch gives a gradient for every argument for which any does.
  const size_t count = c.inputs.size() - 1;
  std::map<size_t, DType> reached;
  for (const Call& call : calls) {
    for (size_t index = 0; index < count; ++index) {
      if (call.grads[index].is_valid()) reached[index] = call.grads[index].dtype();
    }
  }
  if (reached.empty()) return {};
  bool keeps = false;
  for (Call& call : calls) {
    for (const auto& [index, dtype] : reached) {
      if (!call.grads[index].is_valid())
        call.grads[index] = zero_gradient(call.function.arguments()[index], dtype);
    }
    call.choose_kept();
    keeps = keeps || !call.kept.empty();
  }

  Symbols inputs(c.inputs.begin(), c.inputs.end());
  std::ranges::copy_if(c.output_grads, std::back_inserter(inputs), &Symbol::is_valid);
  const auto keeping = [&](const Symbols& given) {
    return add_choice(like, calls.size(), given, std::bind_front(keeping_branch, std::cref(calls)));
  };
  if (keeps) inputs = joined(std::move(inputs), extend_node(graph, node, keeping));

  const Symbols found =
      add_choice(like, calls.size(), inputs, [&](size_t which, const Symbols& all) {
        auto next = all.begin() + static_cast<int64_t>(count);
        const Symbols arguments(all.begin(), next);
        Symbols seeds;
        for (const Symbol& grad : c.output_grads) seeds.push_back(grad.is_valid() ? *next++ : grad);
        for (size_t other = 0; other < which; ++other) next += std::ssize(calls[other].kept);
        Symbols values;
        for (const Symbol& kept : calls[which].kept) {
          values.push_back(graph.apply(
              "OptionalGetValue", {*next++},
              {{"output_types", dtypes_of({kept})}, {"output_shapes", shapes_of({kept})}}));
        }
        Symbols grads = calls[which].backward(arguments, seeds, values);
        std::erase_if(grads, [](const Symbol& grad) { return !grad.is_valid(); });
        return grads;
      });
  Symbols grads(c.inputs.size());
  auto next = found.begin();
  for (const auto& entry : reached) grads[entry.first + 1] = *next++;
  return grads;
}

}  // namespace hansa::internal
