#include "hansa/ops/control_flow.h"

#include "hansa/graph/outline.h"

namespace hansa {

FunctionRef closed_function(const GraphBuilder& graph, const std::vector<TensorSpec>& parameters,
                            const Body& body, std::vector<Symbol>& results) {
  const size_t first = graph.size();
  std::vector<Symbol> arguments;
  arguments.reserve(parameters.size());
  for (const TensorSpec& spec : parameters) arguments.push_back(graph.placeholder(spec));
  results = body(arguments);
  for (Symbol& result : results) result = graph.apply("Identity", {result});
  std::vector<Symbol> captured;
  FunctionRef function = outline(graph, first, arguments, results, captured);
  if (!captured.empty()) throw ValueError("a loop or a branch uses a tensor from outside");
  return function;
}

std::vector<Symbol> loop(const GraphBuilder& graph, const std::vector<Symbol>& state,
                         const Body& goes_on, const Body& step) {
  return loop_of(graph, specs_of(state), state, goes_on, step);
}

std::vector<Symbol> loop_of(const GraphBuilder& graph, const std::vector<TensorSpec>& specs,
                            const std::vector<Symbol>& state, const Body& goes_on,
                            const Body& step) {
  std::vector<Shape> shapes(specs.size());
  std::ranges::transform(specs, shapes.begin(), &TensorSpec::shape);
  std::vector<Symbol> results;
  Attrs attrs = {{"output_shapes", shapes}};
  attrs["cond"] = closed_function(graph, specs, goes_on, results);
  attrs["body"] = closed_function(graph, specs, step, results);
  return outputs_of(graph, graph.add("While", state, std::move(attrs)));
}

std::vector<Symbol> branch(const Symbol& index, std::vector<Symbol> arguments,
                           const std::vector<Body>& bodies) {
  const GraphBuilder& graph = index.graph();
  std::vector<Symbol> results;
  AttrList branches;
  for (const Body& body : bodies)
    branches.functions.push_back(closed_function(graph, specs_of(arguments), body, results));
  arguments.insert(arguments.begin(), index);
  return outputs_of(graph, graph.add("Case", arguments,
                                     {{"branches", branches},
                                      {"Tout", dtypes_of(results)},
                                      {"output_shapes", shapes_of(results)}}));
}

std::vector<Symbol> reduce_dataset(const Symbol& dataset, const std::vector<Symbol>& zero,
                                   size_t first, const std::vector<Symbol>& arguments,
                                   std::vector<Symbol> next) {
  const GraphBuilder& graph = dataset.graph();
  for (Symbol& output : next) output = graph.apply("Identity", {output});
  std::vector<Symbol> captured;
  const FunctionRef function = outline(graph, first, arguments, next, captured);

  std::vector<Shape> shapes = shapes_of(arguments);
  shapes.resize(zero.size());
  std::vector<Symbol> inputs = {dataset};
  inputs.insert(inputs.end(), zero.begin(), zero.end());
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  return outputs_of(graph, graph.add("ReduceDataset", inputs,
                                     {{"f", function},
                                      {"Tstate", dtypes_of(next)},
                                      {"Targuments", dtypes_of(captured)},
                                      {"output_types", dtypes_of(next)},
                                      {"output_shapes", shapes}}));
}

}  // namespace hansa
