#include "hansa/engine/expand_formulas.h"

#include "hansa/graph/function_graph.h"
#include "hansa/graph/library_merger.h"
#include "hansa/graph/outline.h"
#include "hansa/graph/precision.h"
#include "hansa/graph/prune.h"
#include "hansa/graph/references.h"
#include "hansa/ops/math.h"

namespace hansa::engine {
namespace {

std::vector<Symbol> rounded_product(const Node& node, std::vector<Symbol> inputs) {
  for (Symbol& input : inputs) {
    if (input.dtype() == DType::kFloat32)
      input = cast(cast(input, DType::kBFloat16), DType::kFloat32);
  }
  Attrs attrs = node.attrs;
  std::erase_if(attrs, [](const auto& attr) { return attr.first.starts_with('_'); });
  const GraphBuilder graph = inputs.at(0).graph();
  return outputs_of(graph, graph.add(node.op, inputs, std::move(attrs)));
}

class Expander {
 public:
  Expander(const Library& library, const OpRegistry& ops, Expansion which)
      : library_(library), ops_(ops), which_(which) {}

  bool wants(const Node& node) const {
    if (internal::is_in_bfloat16(node.attrs))
      return which_ == Expansion::kAll && ops_.find(node.op) != nullptr;
    const OpDef* op = node.op.starts_with("Hansa") ? ops_.find(node.op) : nullptr;
    if (op == nullptr || !op->formula) return false;
    const auto dtype = node.attrs.find("T");
    return which_ == Expansion::kAll ||
           (dtype != node.attrs.end() && dtype->second != Attr(DType::kFloat32));
  }

  void expand(std::vector<Node>& nodes) {
    for (Node& node : nodes) {
      if (!wants(node)) continue;
      const auto [known, is_new] =
          names_.try_emplace(to_string(Node{.op = node.op, .attrs = node.attrs}));
      if (is_new) {
        with_context([&] { return describe_node(node.name, node.op); },
                     [&] { add_function_for(node); });
        known->second = added.back().name();
      }
      node.op = known->second;
      node.attrs.clear();
    }
  }

  std::vector<Function> added;

 private:
  /// It has the names of the op's outputs, by which a function's nodes know them. It comes after
  /// the functions of its loops.
  void add_function_for(const Node& node) {
    const OpDef& op = ops_.at(node.op);
    const GraphBuilder graph(ops_);
    Attrs attrs = node.attrs;
    attrs.insert(op.defaults.begin(), op.defaults.end());
    FunctionOutline outline{fmt::format("plain_{}_{}", node.op, added.size())};
    while (library_.find(outline.name) != nullptr) outline.name += '_';
    std::vector<Symbol> inputs;
    for (const DType dtype : arg_dtypes(op.signature.inputs, attrs)) {
      inputs.push_back(graph.placeholder({dtype, Shape::unknown_rank()}));
      outline.inputs.push_back(inputs.back().endpoint());
    }
    std::vector<std::string> keep;
    for (const Symbol& output :
         op.formula ? op.formula(attrs, inputs) : rounded_product(node, inputs)) {
      outline.output_names.push_back(op.signature.outputs.at(outline.outputs.size()).name);
      outline.outputs.push_back(graph.apply("Identity", {output}).endpoint());
    }
    for (const auto* ends : {&outline.inputs, &outline.outputs}) {
      for (const Endpoint& end : *ends) keep.push_back(end.node);
    }
    const Graph body = prune_graph(graph.build(), keep);
    std::vector<Function> functions = body.library().functions();
    internal::Renames renames;
    for (const Function& inner : functions)
      renames[inner.name()] = fmt::format("{}_{}", outline.name, inner.name());
    functions.push_back(graph_to_function_def(body, outline, ops_));
    const auto update = [&](std::string& name) { internal::rename(name, renames); };
    for (Function& function : functions) {
      update(function.signature.name);
      internal::visit_function_names(function, update);
      added.push_back(std::move(function));
    }
  }

  const Library& library_;
  const OpRegistry& ops_;
  Expansion which_;
  /// By the op and its attributes.
  std::map<std::string, std::string> names_;
};

}  // namespace

Subgraph expand_formulas(const Subgraph& subgraph, const OpRegistry& ops, Expansion which) {
  const Library& library = subgraph.graph.library();
  Expander expander(library, ops, which);
  const auto has_any = [&](const std::vector<Node>& nodes) {
    return std::ranges::any_of(nodes, [&](const Node& node) { return expander.wants(node); });
  };
  if (!has_any(subgraph.graph.nodes()) &&
      std::ranges::none_of(library.functions(), has_any, &Function::nodes))
    return subgraph;
  std::vector<Node> nodes = subgraph.graph.nodes();
  std::vector<Function> functions = library.functions();
  expander.expand(nodes);
  for (Function& function : functions) expander.expand(function.nodes);
  functions.insert(functions.end(), expander.added.begin(), expander.added.end());
  Subgraph result = subgraph;
  result.graph =
      Graph(std::move(nodes), Library(std::move(functions), library.gradients(), library.extra()),
            subgraph.graph.extra());
  return result;
}

}  // namespace hansa::engine
