#include "hansa/program/shared_constants.h"

#include "hansa/local/graph_program.h"

namespace hansa::program {
namespace {

constexpr const char* kName = "_constant";

Computation map_nodes(const Computation& part, const std::function<void(Node&)>& change) {
  GraphProgram::Parts parts = graph_program_of(part.expr())->parts();
  std::vector<Node> nodes = parts.graph.nodes();
  for (Node& node : nodes) change(node);
  parts.graph = Graph(std::move(nodes), parts.graph.library(), parts.graph.extra());
  return Computation(Expr::compiled(std::make_shared<const GraphProgram>(std::move(parts))));
}

}  // namespace

Computation without_constants(const Computation& part, const learning::Constants& constants) {
  std::map<const void*, std::string> names;
  for (const auto& [name, constant] : constants.tensors) {
    if (constant.laid.size() > 0) names.emplace(constant.laid.raw(), name);
  }
  if (names.empty()) return part;
  return map_nodes(part, [&](Node& node) {
    if (node.op != "Const") return;
    const Tensor value = get_attr<Tensor>(node.attrs, "value");
    const auto found = value.size() > 0 ? names.find(value.raw()) : names.end();
    if (found == names.end() || constants.tensors.at(found->second).laid.spec() != value.spec())
      return;
    node.op = "Placeholder";
    node.attrs = {{"dtype", value.dtype()}, {kName, found->second}};
  });
}

Computation with_constants(const Computation& part, const learning::Constants& constants) {
  return map_nodes(part, [&](Node& node) {
    if (node.op != "Placeholder" || !node.attrs.contains(kName)) return;
    const auto name = get_attr<std::string>(node.attrs, kName);
    const auto found = constants.tensors.find(name);
    if (found == constants.tensors.end()) throw ValueError("it lacks the constant {:?}", name);
    node.op = "Const";
    node.attrs = {{"dtype", found->second.laid.dtype()}, {"value", found->second.laid}};
  });
}

Computation computation_of(const Tensor& tensor) {
  return local_computation(
      [&](const GraphBuilder& graph) -> Symbols { return graph.constant(tensor); });
}

Tensor tensor_of(const Computation& computation) {
  const GraphProgramPtr program = graph_program_of(computation.expr());
  for (const Node& node : program->graph().nodes()) {
    if (node.op == "Const") return get_attr<Tensor>(node.attrs, "value");
  }
  throw ValueError("a constant has no value");
}

}  // namespace hansa::program
