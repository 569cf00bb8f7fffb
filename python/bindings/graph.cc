// TensorFlow's graphs, functions and datasets. Their messages cross as bytes.
#include "bindings/common.h"
#include "hansa/base/random.h"
#include "hansa/engine/expand_formulas.h"
#include "hansa/formats/graph_format.h"
#include "hansa/formats/sequence_graph.h"
#include "hansa/graph/function_graph.h"
#include "hansa/graph/graph_spec.h"
#include "hansa/graph/init_order.h"
#include "hansa/graph/references.h"
#include "hansa/graph/splice_subgraph.h"
#include "hansa/local/graph_program.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/lazy_dataset.h"

namespace hansa::python {
namespace {

using Names = std::vector<std::string>;
/// Each serialized `OpDef`, and whether the op is stateful.
using OpDefs = std::vector<std::pair<nb::bytes, bool>>;
/// A graph, its init op, its inputs and its outputs.
using Spec = std::tuple<nb::bytes, std::string, Names, Names>;

OpRegistry registry_of(const OpDefs& defs) {
  OpRegistry ops;
  for (const auto& [bytes, stateful] : defs)
    ops.add(deserialize_signature(view_of(bytes)), {.stateful = stateful});
  return ops;
}

std::vector<GraphSpec> read_specs(const std::vector<Spec>& given) {
  std::vector<GraphSpec> specs;
  for (const auto& [graph, init_op, inputs, outputs] : given)
    specs.push_back({deserialize_graph(view_of(graph)), init_op, inputs, outputs});
  return specs;
}

std::vector<Endpoint> endpoints(const Names& names) {
  std::vector<Endpoint> tensors;
  for (const std::string& name : names) tensors.push_back(Endpoint::parse(name));
  return tensors;
}

/// Takes the tensors of `type` from the front of `rest`.
Binding bind_to(const Type& type, std::span<const std::string>& rest) {
  if (type.is_struct()) {
    Binding whole;
    for (const Field& field : type.fields()) whole.elements.push_back(bind_to(field.type, rest));
    return whole;
  }
  const Endpoint tensor = Endpoint::parse(rest.front());
  rest = rest.subspan(1);
  return {type.is_sequence() ? Binding::Kind::kSequence : Binding::Kind::kTensor, tensor};
}

Binding bind_to(const Type& type, const Names& names) {
  if (names.size() != type.leaf_count())
    throw TypeError("{} has {} tensors, but is bound to {}", type, type.leaf_count(), names.size());
  std::span<const std::string> rest = names;
  return bind_to(type, rest);
}

Expr make_program(const Type& type, const Spec& spec) {
  const auto& [graph, init_op, inputs, outputs] = spec;
  GraphProgram::Parts parts{.type = type,
                            .graph = deserialize_graph(view_of(graph)),
                            .result = bind_to(type.result(), outputs),
                            .init_op = init_op};
  if (type.parameter() || !inputs.empty())
    parts.parameter = bind_to(type.parameter().value_or(Type()), inputs);
  return Expr::compiled(std::make_shared<const GraphProgram>(std::move(parts)));
}

/// TensorFlow refuses a function whose name another has, so each name gets the library's hash.
Graph with_own_function_names(const Graph& graph) {
  const Library& library = graph.library();
  const uint64_t hash = derive_key(0, serialize_library(library));
  const auto rename = [&](std::string& name) {
    if (library.find(name) != nullptr) name += fmt::format("_{:x}", hash);
  };
  std::vector<Node> nodes = graph.nodes();
  for (Node& node : nodes) internal::visit_function_names(node, rename);
  std::vector<Function> functions = library.functions();
  for (Function& function : functions) {
    internal::visit_function_names(function, rename);
    rename(function.signature.name);
  }
  std::map<std::string, std::string> gradients;
  for (std::pair<std::string, std::string> entry : library.gradients()) {
    rename(entry.first);
    rename(entry.second);
    gradients.insert(std::move(entry));
  }
  return Graph(std::move(nodes),
               Library(std::move(functions), std::move(gradients), library.extra()), graph.extra());
}

Spec splice(const Expr& computation, const std::string& prefix, bool in_one_run,
            const OpDefs& defs) {
  const Subgraph subgraph = engine::expand_formulas(graph_program_of(computation)->subgraph(),
                                                    builtin_ops(), engine::Expansion::kAll);
  const OpRegistry ops = registry_of(defs);
  const GraphBuilder graph(ops);
  std::vector<Symbol> arguments;
  Names inputs;
  for (const TensorSpec& spec : subgraph.input_specs) {
    arguments.push_back(graph.placeholder(spec, prefix + "_argument"));
    inputs.push_back(to_string(arguments.back().endpoint()));
  }
  const SplicedGraph spliced =
      splice_subgraph(subgraph, arguments, graph, prefix,
                      in_one_run ? InitOrder::kControlEdges : InitOrder::kSeparateRun);
  Names outputs;
  for (const Symbol& output : spliced.outputs) outputs.push_back(to_string(output.endpoint()));
  return {to_bytes(serialize_graph(with_own_function_names(graph.build()))), spliced.init_op,
          inputs, outputs};
}

std::vector<int> inputs_of_init(const Expr& computation) {
  const Subgraph subgraph = graph_program_of(computation)->subgraph();
  if (subgraph.init_op.empty()) return std::vector<int>(subgraph.inputs.size());
  const std::vector<bool> needed = internal::inputs_of_init(subgraph);
  return {needed.begin(), needed.end()};
}

nb::bytes to_function(const nb::bytes& graph, const std::string& name, const Names& operations,
                      const Names& inputs, const Names& outputs, const Names& output_names,
                      const Names& control_outputs, const OpDefs& defs) {
  const FunctionOutline outline{.name = name,
                                .inputs = endpoints(inputs),
                                .outputs = endpoints(outputs),
                                .output_names = output_names,
                                .control_outputs = control_outputs,
                                .operations = operations};
  return to_bytes(serialize_function(
      graph_to_function_def(deserialize_graph(view_of(graph)), outline, registry_of(defs))));
}

std::pair<nb::bytes, NameMap> to_graph(const nb::bytes& function, const nb::bytes& library,
                                       const OpDefs& defs) {
  const FunctionGraphDef result =
      function_def_to_graph_def(deserialize_function(view_of(function)), registry_of(defs),
                                {.library = deserialize_library(view_of(library))});
  return {to_bytes(serialize_graph(result.graph)), result.names};
}

std::optional<std::string> write_elements(const Value& sequence, size_t most_elements,
                                          size_t most_bytes) {
  const DatasetPtr& dataset = sequence.dataset();
  // Any other kind of dataset would be read to its end to be counted.
  if (dynamic_cast<internal::LazyDataset*>(dataset.get()) != nullptr &&
      internal::cardinality(dataset) == internal::kInfiniteCount) {
    return std::nullopt;
  }
  std::vector<std::vector<Tensor>> elements;
  size_t bytes = 0;
  const auto iterator = dataset->iterate();
  for (std::vector<Tensor> element; iterator->next(element);) {
    for (const Tensor& tensor : element) bytes += tensor.bytes();
    if (elements.size() == most_elements || bytes > most_bytes) return std::nullopt;
    elements.push_back(element);
  }
  return serialize_graph(
      internal::make_sequence_graph(*make_dataset(std::move(elements)), sequence.element_type()));
}

std::optional<nb::bytes> graph_of_elements(const Value& sequence, size_t most_elements,
                                           size_t most_bytes) {
  const std::optional<std::string> graph = [&] {
    const Running running;
    return write_elements(sequence, most_elements, most_bytes);
  }();
  return graph ? std::optional(to_bytes(*graph)) : std::nullopt;
}

void bind_datasets(nb::module_& module) {
  using internal::SequenceGraph;
  nb::class_<SequenceGraph>(module, "SequenceGraph")
      .def("__init__",
           [](SequenceGraph* self, const nb::bytes& bytes) {
             const std::string_view graph = view_of(bytes);
             const Running running;
             new (self) SequenceGraph(deserialize_graph(graph));
           })
      .def("run", [](const SequenceGraph& self, const Type& element, std::vector<size_t> order) {
        const Running running;
        return Value::sequence(self.run(element, std::move(order), 0), element);
      });
  module.def("component_order", graph_component_order);
  module.def("graph_of_elements", graph_of_elements,
             "A tf.data graph of the sequence's elements, or None if they exceed either bound.");
}

}  // namespace

void bind_graph(nb::module_& module) {
  module.def("make_program", make_program);
  module.def("splice", splice,
             "The computation's graph under a prefix, with its state and its functions its own.");
  module.def("inputs_of_init", inputs_of_init, "For each input, whether the init op reads it.");
  module.def("compose", [](const std::vector<Spec>& specs, const OpDefs& defs) {
    const ComposedGraph whole = compose_graph_specs(read_specs(specs), registry_of(defs));
    return std::tuple(to_bytes(serialize_graph(whole.graph)), whole.init_op, whole.in_name_map,
                      whole.out_name_map);
  });
  module.def("concatenate", [](const std::vector<Spec>& specs, const OpDefs& defs) {
    const ConcatenatedGraph whole =
        concatenate_inputs_and_outputs(read_specs(specs), registry_of(defs));
    return std::tuple(to_bytes(serialize_graph(whole.graph)), whole.init_op, whole.in_name_maps,
                      whole.out_name_maps);
  });
  module.def("to_function", to_function);
  module.def("to_graph", to_graph);
  bind_datasets(module);
}

}  // namespace hansa::python
