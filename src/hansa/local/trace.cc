#include "hansa/local/trace.h"

#include <cctype>

#include "hansa/ops/builtin.h"

namespace hansa {
namespace {

Binding bind_leaf(const Symbol& symbol, const Type& type) {
  return {type.is_sequence() ? Binding::Kind::kSequence : Binding::Kind::kTensor,
          symbol.endpoint()};
}

/// A field's name may hold anything; TensorFlow allows few characters in a node's.
std::string node_name(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 || letter > 127; }, '_');
  return name.empty() || name[0] == '_' ? "arg" + name : name;
}

Binding capture(const Symbols& result, const GraphBuilder& graph) {
  if (!result.is_struct())
    return bind_leaf(graph.apply("Identity", {result.symbol()}), result.type());
  Binding binding;
  for (const NamedSymbols& field : result.fields())
    binding.elements.push_back(capture(field.value, graph));
  return binding;
}

}  // namespace

StampedParameter stamp_parameter_in_graph(const std::string& name, const Type& type,
                                          const GraphBuilder& graph) {
  if (!type.is_local())
    throw TypeError("a graph holds only tensors, structs and sequences, not {}", type);
  if (!type.is_struct()) {
    const Symbol symbol = graph.placeholder(carrier_spec(type), node_name(name));
    return {type.is_sequence() ? Symbols::sequence(symbol, type.element()) : Symbols(symbol),
            bind_leaf(symbol, type)};
  }
  std::vector<NamedSymbols> fields;
  Binding binding;
  for (const Field& field : type.fields()) {
    const std::string step = field.name.empty() ? std::to_string(fields.size()) : field.name;
    StampedParameter part =
        stamp_parameter_in_graph(fmt::format("{}_{}", name, step), field.type, graph);
    fields.push_back({field.name, std::move(part.value)});
    binding.elements.push_back(std::move(part.binding));
  }
  return {Symbols::structure(std::move(fields), type.tag()), std::move(binding)};
}

CapturedResult capture_result_from_graph(const Symbols& result, const GraphBuilder& graph) {
  return {result.type(), capture(result, graph)};
}

GraphProgramPtr trace_graph_program(const std::optional<Type>& parameter,
                                    const LocalFunction& function) {
  const GraphBuilder graph(builtin_ops());
  const StampedParameter stamped =
      stamp_parameter_in_graph("arg", parameter.value_or(Type()), graph);
  CapturedResult result = capture_result_from_graph(function(graph, stamped.value), graph);
  std::string init_op = graph.initializers().empty() ? "" : graph.add_init_op();
  return std::make_shared<const GraphProgram>(
      GraphProgram::Parts{.type = Type::function(parameter, result.type),
                          .graph = graph.build(),
                          .parameter = parameter ? std::optional(stamped.binding) : std::nullopt,
                          .result = std::move(result.binding),
                          .init_op = std::move(init_op)});
}

}  // namespace hansa
