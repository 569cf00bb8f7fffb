#include "hansa/ops/control_flow.h"

#include "hansa/graph/outline.h"

namespace hansa {
namespace {

/// Traces `body` for arguments such as `examples`. `results` get what it gave.
FunctionRef closed_function(const GraphBuilder& graph, const std::vector<Symbol>& examples,
                            const Body& body, std::vector<Symbol>& results) {
  const size_t first = graph.size();
  std::vector<Symbol> arguments;
  for (const Symbol& example : examples)
    arguments.push_back(graph.placeholder(example.info().spec()));
  results = body(arguments);
  for (Symbol& result : results) result = graph.apply("Identity", {result});
  std::vector<Symbol> captured;
  FunctionRef function = outline(graph, first, arguments, results, captured);
  if (!captured.empty()) throw ValueError("a loop or a branch uses a tensor from outside");
  return function;
}

}  // namespace

std::vector<Symbol> loop(const GraphBuilder& graph, const std::vector<Symbol>& state,
                         const Body& goes_on, const Body& step) {
  std::vector<Symbol> results;
  Attrs attrs = {{"output_shapes", shapes_of(state)}};
  attrs["cond"] = closed_function(graph, state, goes_on, results);
  attrs["body"] = closed_function(graph, state, step, results);
  return outputs_of(graph, graph.add("While", state, std::move(attrs)));
}

std::vector<Symbol> branch(const Symbol& index, std::vector<Symbol> arguments,
                           const std::vector<Body>& bodies) {
  const GraphBuilder& graph = index.graph();
  std::vector<Symbol> results;
  AttrList branches;
  for (const Body& body : bodies)
    branches.functions.push_back(closed_function(graph, arguments, body, results));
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

  std::vector<Symbol> inputs = {dataset};
  inputs.insert(inputs.end(), zero.begin(), zero.end());
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  return outputs_of(graph, graph.add("ReduceDataset", inputs,
                                     {{"f", function},
                                      {"Tstate", dtypes_of(next)},
                                      {"Targuments", dtypes_of(captured)},
                                      {"output_types", dtypes_of(next)},
                                      {"output_shapes", shapes_of(zero)}}));
}

}  // namespace hansa
