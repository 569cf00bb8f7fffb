#include "hansa/graph/outline.h"

#include <set>

#include "hansa/graph/function_graph.h"

namespace hansa {
namespace {

/// A builder hands its nodes out as constants, so that only this folder changes them.
BuiltNode& to_change(const BuiltNode& node) { return const_cast<BuiltNode&>(node); }

}  // namespace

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
  Function function = graph_to_function_def(graph.build(), outline, graph.ops());
  std::vector<Shape> shapes;
  for (const Endpoint& input : outline.inputs)
    shapes.push_back(graph.output(graph.node(input.node), input.index).shape());
  function.attrs["_input_shapes"] = std::move(shapes);
  return {graph.add_function(std::move(function))};
}

void turn_into_call(const GraphBuilder& graph, const BuiltNode& node, const FunctionRef& function,
                    const std::vector<TensorSpec>& results) {
  HANSA_CHECK(results.size() >= node.outputs.size());
  BuiltNode& call = to_change(node);
  for (size_t index = node.outputs.size(); index < results.size(); ++index)
    call.outputs.push_back({results[index].dtype, results[index].shape});
  std::vector<DType> given;
  for (const BuiltNode::Source& source : node.sources)
    given.push_back(graph.node(source.node).outputs[source.index].dtype);
  const std::vector<Symbol> outputs = outputs_of(graph, node);
  call.def.op = "StatefulPartitionedCall";
  call.def.attrs = {{"f", function},
                    {"Tin", given},
                    {"Tout", dtypes_of(outputs)},
                    {"_output_shapes", shapes_of(outputs)}};
  call.op = &graph.ops().at(call.def.op);
}

Symbol placeholder_like(const GraphBuilder& graph, const TensorInfo& info) {
  Symbol made = graph.placeholder(info.spec());
  to_change(made.node()).outputs[0].spelled = info.spelled;
  return made;
}

std::vector<DType> dtypes_of(const std::vector<Symbol>& symbols) {
  std::vector<DType> dtypes;
  dtypes.reserve(symbols.size());
  for (const Symbol& symbol : symbols) dtypes.push_back(symbol.dtype());
  return dtypes;
}

std::vector<Shape> shapes_of(const std::vector<Symbol>& symbols) {
  std::vector<Shape> shapes;
  shapes.reserve(symbols.size());
  for (const Symbol& symbol : symbols) shapes.push_back(symbol.shape());
  return shapes;
}

std::vector<TensorSpec> specs_of(const std::vector<Symbol>& symbols) {
  std::vector<TensorSpec> specs;
  specs.reserve(symbols.size());
  for (const Symbol& symbol : symbols) specs.push_back(symbol.info().spec());
  return specs;
}

std::vector<Symbol> outputs_of(const GraphBuilder& graph, const BuiltNode& node) {
  std::vector<Symbol> outputs;
  for (int index = 0; index < std::ssize(node.outputs); ++index)
    outputs.push_back(graph.output(node, index));
  return outputs;
}

}  // namespace hansa
