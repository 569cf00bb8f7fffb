#include "hansa/local/xla_program.h"

#include "hansa/base/random.h"

namespace hansa {
namespace {

template <typename Next>
Binding bind_leaves(const Type& type, const Next& next) {
  if (!type.is_struct()) return {Binding::Kind::kTensor, next(type.spec())};
  Binding whole;
  for (const Field& field : type.fields()) whole.elements.push_back(bind_leaves(field.type, next));
  return whole;
}

}  // namespace

GraphProgramPtr graph_of_module(const Type& type, std::string bytes) {
  // A graph's fingerprint does not see into a handle, but has the names.
  Node call{.name = fmt::format("xla_{:016x}", derive_key(0, bytes)), .op = XlaModule::kOp};
  const auto module = std::make_shared<XlaModule>();
  module->bytes = std::move(bytes);
  GraphProgram::Parts parts{.type = type};
  std::vector<Node> nodes;
  std::vector<DType> inputs;
  std::vector<DType> outputs;
  if (type.parameter()) {
    parts.parameter = bind_leaves(*type.parameter(), [&](const TensorSpec& spec) {
      nodes.push_back({.name = fmt::format("argument_{}", nodes.size()),
                       .op = "Placeholder",
                       .attrs = {{"dtype", spec.dtype}, {"shape", spec.shape}}});
      inputs.push_back(spec.dtype);
      return call.inputs.emplace_back(Endpoint{nodes.back().name});
    });
  }
  parts.result = bind_leaves(type.result(), [&](const TensorSpec& spec) {
    module->results.push_back(spec);
    outputs.push_back(spec.dtype);
    return Endpoint{call.name, static_cast<int>(outputs.size()) - 1};
  });
  call.attrs = {{"Tin", inputs}, {"Tout", outputs}, {"module", Tensor::scalar<Handle>(module)}};
  nodes.push_back(std::move(call));
  parts.graph = Graph(std::move(nodes));
  return std::make_shared<GraphProgram>(std::move(parts));
}

bool is_xla_module(const GraphProgram& program) {
  const std::vector<Node>& nodes = program.graph().nodes();
  return !nodes.empty() && nodes.back().op == XlaModule::kOp;
}

GraphProgramPtr runnable_program_of(const Expr& expr) {
  const auto* xla = dynamic_cast<const XlaProgram*>(expr.program().get());
  return xla != nullptr ? xla->as_graph() : graph_program_of(expr);
}

}  // namespace hansa
