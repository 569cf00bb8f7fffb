#include "hansa/graph/outline.h"

#include <set>

#include "hansa/graph/function_graph.h"

namespace hansa {

FunctionRef outline(const GraphBuilder& graph, size_t first, const std::vector<Symbol>& arguments,
                    const std::vector<Symbol>& outputs, std::vector<Symbol>& captured) {
  FunctionOutline outline{.name = fmt::format("step_{}", first)};
  outline.operations.emplace();
  for (const Symbol& argument : arguments) outline.inputs.push_back(argument.endpoint());
  std::vector<bool> needed(graph.size());
  for (const Symbol& output : outputs) {
    outline.outputs.push_back(output.endpoint());
    needed[output.node().id] = true;
  }
  std::set<std::pair<size_t, int>> outer;
  for (size_t id = graph.size(); id-- > first;) {
    if (!needed[id]) continue;
    const BuiltNode& node = graph.node(id);
    outline.operations->push_back(node.def.name);
    for (const BuiltNode::Source& source : node.sources) {
      needed[source.node] = true;
      if (source.node < first) outer.emplace(source.node, source.index);
    }
    for (const std::string& name : node.def.control_inputs) needed[graph.node(name).id] = true;
  }
  for (const auto& [id, index] : outer)
    outline.inputs.push_back(captured.emplace_back(graph.output(graph.node(id), index)).endpoint());
  return {graph.add_function(graph_to_function_def(graph.build(), outline, graph.ops()))};
}

std::vector<DType> dtypes_of(const std::vector<Symbol>& symbols) {
  std::vector<DType> dtypes;
  for (const Symbol& symbol : symbols) dtypes.push_back(symbol.dtype());
  return dtypes;
}

std::vector<Shape> shapes_of(const std::vector<Symbol>& symbols) {
  std::vector<Shape> shapes;
  for (const Symbol& symbol : symbols) shapes.push_back(symbol.shape());
  return shapes;
}

std::vector<Symbol> outputs_of(const GraphBuilder& graph, const BuiltNode& node) {
  std::vector<Symbol> outputs;
  for (int index = 0; index < std::ssize(node.outputs); ++index)
    outputs.push_back(graph.output(node, index));
  return outputs;
}

}  // namespace hansa
