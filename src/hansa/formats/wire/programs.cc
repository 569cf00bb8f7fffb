#include "hansa/formats/wire/programs.h"

#include <mutex>

#include "hansa/base/random.h"
#include "hansa/formats/graph_format.h"
#include "hansa/formats/wire/graphs.h"
#include "hansa/formats/wire/message.h"
#include "hansa/formats/wire/xla_modules.h"
#include "hansa/local/xla_program.h"

namespace hansa::wire {
namespace {

/// Written back as it was read. Nothing looks into the module until it is to run.
class StoredXla : public XlaProgram {
 public:
  StoredXla(hansa::Type type, Computation::Xla xla) : type_(std::move(type)), xla_(std::move(xla)) {
    if (!type_.is_function()) throw TypeError("an XLA computation is a function, got {}", type_);
  }

  const hansa::Type& type() const override { return type_; }
  uint64_t fingerprint() const override { return derive_key(0, serialize(xla_)); }
  const Computation::Xla& xla() const { return xla_; }

  GraphProgramPtr as_graph() const override {
    const std::lock_guard lock(mutex_);
    if (!graph_) graph_ = graph_of_module(type_, flat_module(xla_, type_));
    return graph_;
  }

 private:
  hansa::Type type_;
  Computation::Xla xla_;
  mutable std::mutex mutex_;
  mutable GraphProgramPtr graph_;
};

Binding read_binding(const Computation::Binding& binding) {
  if (binding.has_tensor()) {
    return {Binding::Kind::kTensor, Endpoint::parse(binding.tensor().tensor_name())};
  }
  if (const auto& sequence = binding.sequence(); sequence.has_graph_def_tensor_name()) {
    return {Binding::Kind::kSerializedSequence, Endpoint::parse(sequence.graph_def_tensor_name())};
  }
  if (binding.has_sequence()) {
    return {Binding::Kind::kSequence, Endpoint::parse(binding.sequence().variant_tensor_name())};
  }
  if (!binding.has_struct_()) throw ValueError("a binding of the graph is missing");
  Binding whole;
  for (const auto& each : binding.struct_().element()) whole.elements.push_back(read_binding(each));
  return whole;
}

void write_binding(const Binding& binding, Computation::Binding& out) {
  switch (binding.kind) {
    case Binding::Kind::kTensor:
      out.mutable_tensor()->set_tensor_name(to_string(binding.tensor));
      break;
    case Binding::Kind::kSequence:
      out.mutable_sequence()->set_variant_tensor_name(to_string(binding.tensor));
      break;
    case Binding::Kind::kSerializedSequence:
      out.mutable_sequence()->set_graph_def_tensor_name(to_string(binding.tensor));
      break;
    case Binding::Kind::kStruct:
      auto& elements = *out.mutable_struct_()->mutable_element();
      for (const Binding& element : binding.elements) write_binding(element, *elements.Add());
      break;
  }
}

GraphProgram::Parts read_parts(const Computation::TensorFlow& program, PaddingBudget& budget) {
  check_url(program.graph_def().type_url(), kGraphUrl);
  GraphProgram::Parts parts{.graph = read_graph(program.graph_def().value(), budget),
                            .result = read_binding(program.result()),
                            .init_op = program.initialize_op(),
                            .session_token = program.session_token_tensor_name()};
  if (program.parameter().kind_case() != Computation::Binding::KIND_NOT_SET) {
    parts.parameter = read_binding(program.parameter());
  }
  return parts;
}

using Endpoints = std::map<std::string, Endpoint>;

Binding read_binding(const Computation::ArgumentBinding& binding, const Endpoints& endpoints) {
  if (binding.has_structure()) {
    Binding whole;
    for (const auto& each : binding.structure().element()) {
      whole.elements.push_back(read_binding(each, endpoints));
    }
    return whole;
  }
  const std::string& name =
      (binding.has_tensor() ? binding.tensor() : binding.sequence()).arg_name();
  const auto found = endpoints.find(name);
  if (found == endpoints.end()) throw TypeError("the function has no argument {:?}", name);
  return {binding.has_tensor() ? Binding::Kind::kTensor : Binding::Kind::kSequence, found->second};
}

/// TFF has dropped this kind of leaf, so it becomes a graph that calls the function.
GraphProgram::Parts read_parts(const Computation::TensorFlowFunction& program,
                               PaddingBudget& budget) {
  check_url(program.function_def().type_url(), kFunctionUrl);
  const Function function = read_function(program.function_def().value(), budget);
  std::vector<Node> nodes;
  Node call{.name = "call", .op = function.name()};
  Endpoints inputs;
  for (const Arg& arg : function.signature.inputs) {
    nodes.push_back(
        {.name = "input/" + arg.name, .op = "Placeholder", .attrs = {{"dtype", arg.dtype}}});
    call.inputs.push_back(inputs[arg.name] = {nodes.back().name});
  }
  Endpoints outputs;
  int index = 0;
  for (const Arg& arg : function.signature.outputs) outputs[arg.name] = {call.name, index++};
  nodes.push_back(std::move(call));
  GraphProgram::Parts parts{.graph = Graph(std::move(nodes), Library({function})),
                            .result = read_binding(program.result(), outputs)};
  if (program.parameter().kind_case() != Computation::ArgumentBinding::KIND_NOT_SET) {
    parts.parameter = read_binding(program.parameter(), inputs);
  }
  return parts;
}

}  // namespace

Expr read_program(const Computation& node, const hansa::Type& type, PaddingBudget& budget) {
  if (node.has_xla()) return Expr::compiled(std::make_shared<StoredXla>(type, node.xla()), "xla");
  GraphProgram::Parts parts = node.has_tensorflow()
                                  ? read_parts(node.tensorflow(), budget)
                                  : read_parts(node.tensorflow_function(), budget);
  parts.type = type;
  return Expr::compiled(std::make_shared<GraphProgram>(std::move(parts)));
}

void write_program(const Expr& compiled, Computation& out) {
  if (const auto* foreign = dynamic_cast<const StoredXla*>(compiled.program().get())) {
    *out.mutable_xla() = foreign->xla();
    return;
  }
  const GraphProgram::Parts& parts = graph_program_of(compiled)->parts();
  check_no_graph_seed(parts.graph);
  Computation::TensorFlow& program = *out.mutable_tensorflow();
  program.mutable_graph_def()->set_type_url(std::string(kGraphUrl));
  program.mutable_graph_def()->set_value(serialize_graph(parts.graph));
  if (parts.parameter) write_binding(*parts.parameter, *program.mutable_parameter());
  write_binding(parts.result, *program.mutable_result());
  program.set_initialize_op(parts.init_op);
  program.set_session_token_tensor_name(parts.session_token);
}

}  // namespace hansa::wire
