#include "hansa/engine/adopt_ops.h"

#include <algorithm>

namespace hansa::engine {
namespace {

/// Null if there is none.
const OpDef* implemented_op(const Function& function, const OpRegistry& ops) {
  const auto found = function.attrs.find("_implements");
  const auto* mark = found == function.attrs.end() ? nullptr : found->second.get_if<FunctionRef>();
  const OpDef* op = mark == nullptr ? nullptr : ops.find(mark->name);
  if (op == nullptr || !op->formula) return nullptr;
  const auto fit = [](const std::vector<Arg>& own, const std::vector<Arg>& wanted) {
    return std::ranges::equal(own, wanted, [](const Arg& arg, const Arg& /*other*/) {
      return arg.dtype == DType::kFloat32 && !arg.is_list();
    });
  };
  const bool fits = fit(function.signature.inputs, op->signature.inputs) &&
                    fit(function.signature.outputs, op->signature.outputs);
  return fits ? op : nullptr;
}

void adopt(Function& function, const OpDef& op) {
  Node node{.name = op.name(),
            .op = op.name(),
            .attrs = get_attr<FunctionRef>(function.attrs, "_implements").attrs};
  node.attrs["T"] = DType::kFloat32;
  for (const Arg& input : function.signature.inputs) node.inputs.push_back({input.name});
  for (size_t at = 0; at < op.signature.outputs.size(); ++at)
    function.ret[function.signature.outputs[at].name] = {node.name, 0,
                                                         op.signature.outputs[at].name};
  function.nodes = {node};
  function.control_outputs.clear();
  function.control_ret.clear();
}

}  // namespace

Subgraph adopt_ops(const Subgraph& subgraph, const OpRegistry& ops) {
  const Library& library = subgraph.graph.library();
  const auto op_of = [&](const Function& function) { return implemented_op(function, ops); };
  if (std::ranges::none_of(library.functions(), op_of)) return subgraph;
  std::vector<Function> functions = library.functions();
  for (Function& function : functions) {
    if (const OpDef* op = op_of(function)) adopt(function, *op);
  }
  Subgraph result = subgraph;
  result.graph = Graph(subgraph.graph.nodes(),
                       Library(std::move(functions), library.gradients(), library.extra()),
                       subgraph.graph.extra());
  return result;
}

}  // namespace hansa::engine
