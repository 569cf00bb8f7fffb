// What `hansa.arrays` builds local computations with.
#include <set>

#include "bindings/common.h"
#include "hansa/graph/function_graph.h"
#include "hansa/local/arithmetic.h"
#include "hansa/local/splice.h"

namespace hansa::python {
namespace {

Attr to_attr(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<float>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::list>(value)) return nb::cast<std::vector<int64_t>>(value);
  return dtype_from_python(value);
}

std::vector<Symbol> outputs_of(const GraphBuilder& graph, const BuiltNode& node) {
  std::vector<Symbol> outputs;
  for (int index = 0; index < std::ssize(node.outputs); ++index)
    outputs.push_back(graph.output(node, index));
  return outputs;
}

std::vector<Symbol> add(const GraphBuilder& graph, std::string_view op,
                        const std::vector<Symbol>& inputs, const nb::dict& settings) {
  Attrs attrs;
  for (const auto [name, value] : settings) attrs[nb::cast<std::string>(name)] = to_attr(value);
  return outputs_of(graph, graph.add(op, inputs, std::move(attrs)));
}

/// Makes a function of the nodes from `first` on that `outputs` need. The earlier tensors that
/// those use become its last arguments, and are appended to `captured`.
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

using Step = std::function<Symbols(Symbols state, Symbols element)>;

/// The step is traced in the same graph, so that it may use any tensor there.
Symbols reduce(const Symbols& sequence, const Symbols& zero, const Step& step) {
  const GraphBuilder& graph = sequence.symbol().graph();
  const Type state_type = zero.type();
  const Type element_type = sequence.type().element();
  if (state_type.leaf_count() == 0) return zero;
  const size_t first = graph.size();
  const size_t initializers = graph.initializers().size();
  const Symbols state = stamp_parameter_in_graph("state", state_type, graph).value;
  const Symbols element = stamp_parameter_in_graph("element", element_type, graph).value;
  const Symbols next = step(state, element);
  if (graph.initializers().size() != initializers)
    throw ValueError("the step of reduce cannot call a computation that has variables");
  std::vector<Symbol> outputs =
      with_context([] { return "the step of reduce must give a state like the first"; },
                   [&] { return conform_to_type(next, state_type).leaves(); });
  for (Symbol& output : outputs) output = graph.apply("Identity", {output});

  std::vector<Symbol> arguments = state.leaves();
  const std::vector<Symbol> components = element.leaves();
  for (const size_t index : graph_component_order(element_type))
    arguments.push_back(components[index]);
  std::vector<Symbol> captured;
  const FunctionRef function = outline(graph, first, arguments, outputs, captured);

  std::vector<Symbol> inputs = zero.leaves();
  const std::vector<Shape> shapes = shapes_of(inputs);
  inputs.insert(inputs.begin(), sequence.symbol());
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  const BuiltNode& node = graph.add("ReduceDataset", inputs,
                                    {{"f", function},
                                     {"Tstate", dtypes_of(outputs)},
                                     {"Targuments", dtypes_of(captured)},
                                     {"output_types", dtypes_of(outputs)},
                                     {"output_shapes", shapes}});
  return Symbols::from_leaves(outputs_of(graph, node), state_type);
}

/// It may use no tensor but its arguments.
using Body = std::function<std::vector<Symbol>(std::vector<Symbol>)>;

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

Expr trace(const std::optional<Type>& parameter,
           const std::function<Symbols(GraphBuilder, Symbols)>& body) {
  return Expr::compiled(trace_graph_program(parameter, body));
}

Symbols call(const Expr& computation, const std::optional<Symbols>& argument,
             const GraphBuilder& graph) {
  return deserialize_and_call_tf_computation(computation, argument, graph).result;
}

}  // namespace

void bind_local(nb::module_& module) {
  module.def("trace", trace, "parameter"_a.none(), "body"_a);
  module.def("call", call, "computation"_a, "argument"_a.none(), "graph"_a);
  module.def("add", add, "Adds a node, and gives its outputs.");
  module.def("only_if", hansa::internal::only_if);
  module.def("reduce", reduce);
  module.def("loop", loop, "Repeats `step` on the state while `goes_on` gives true.");
  module.def("branch", branch, "Calls the body of that index.");
  module.def("gradients", [](const Symbol& y, const Symbols& xs) { return gradients(y, xs); });
  module.def("refine_shape", &Symbol::refine_shape);
  module.def("is_compiled", [](const Expr& expr) { return expr.kind() == Expr::Kind::kCompiled; });
}

}  // namespace hansa::python
