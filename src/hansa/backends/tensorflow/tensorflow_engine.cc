#include "hansa/backends/tensorflow/tensorflow_engine.h"

#include "hansa/backends/tensorflow/confined_ops.h"
#include "hansa/backends/tensorflow/sequences.h"
#include "hansa/engine/expand_formulas.h"
#include "hansa/engine/registry.h"
#include "hansa/engine/survey.h"
#include "hansa/graph/prune.h"
#include "hansa/ops/builtin.h"

namespace hansa {
namespace {

using namespace tensorflow;

/// All that TensorFlow is shown of a graph.
Graph needed_part(const Subgraph& subgraph) {
  std::vector<std::string> keep = subgraph.targets;
  if (!subgraph.init_op.empty()) keep.push_back(subgraph.init_op);
  for (const Endpoint& input : subgraph.inputs) keep.push_back(input.node);
  for (const Endpoint& output : subgraph.outputs) keep.push_back(output.node);
  return prune_graph(
      engine::expand_formulas(subgraph, builtin_ops(), engine::Expansion::kAll).graph, keep);
}

void add_named_functions(const Attrs& attrs, OpNames& names) {
  for (const FunctionRef* function : engine::function_attrs(attrs)) {
    names.insert(function->name);
    add_named_functions(function->attrs, names);
  }
}

/// The ops that nodes have or that attributes name. A function cannot hide an op of its own name.
std::map<std::string, OpStatus> ops_of(const Api& api, const Graph& graph) {
  OpNames names;
  const auto add = [&](const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      names.insert(node.op);
      add_named_functions(node.attrs, names);
    }
  };
  add(graph.nodes());
  for (const Function& function : graph.library().functions()) {
    add(function.nodes);
    add_named_functions(function.signature.defaults, names);
  }
  std::map<std::string, OpStatus> ops;
  for (const std::string& name : names) {
    const OpStatus status = look_up_op(api, name);
    if (status != OpStatus::kUnknown || graph.library().find(name) == nullptr) ops[name] = status;
  }
  return ops;
}

/// A prefix that no node's name starts with.
std::string free_scope(const Graph& graph) {
  size_t most = 0;
  for (const Node& node : graph.nodes()) {
    if (node.name.starts_with("hansa")) most = std::max(most, node.name.size());
  }
  return "hansa" + std::string(most, '_');
}

/// TensorFlow's MaxPoolGradGrad zeroes its third input before it reads it, if that has the result's
/// size and no later reader. So each gets one, which passes the result on under the node's name.
void keep_pooled_gradients(std::vector<Node>& nodes, const std::string& scope, bool in_function) {
  for (size_t index = 0, count = nodes.size(); index < count; ++index) {
    if (!nodes[index].op.starts_with("MaxPoolGradGrad")) continue;
    Node pick = nodes[index];
    const DType* dtype = pick.attrs.contains("T") ? pick.attrs.at("T").get_if<DType>() : nullptr;
    if (dtype == nullptr || pick.inputs.size() < 3) continue;
    pick.name = fmt::format("{}/pick{}", scope, index);
    nodes[index] = {
        .name = nodes[index].name,
        .op = "IdentityN",
        .inputs = {{pick.name, 0, in_function ? "output" : ""}, pick.inputs[2]},
        .attrs = {{"T", std::vector{*dtype, *dtype}}, {"_grappler_do_not_remove", true}}};
    nodes.push_back(std::move(pick));
  }
}

Library keeping_pooled_gradients(const Library& library, const std::string& scope) {
  std::vector<Function> functions = library.functions();
  for (Function& function : functions) keep_pooled_gradients(function.nodes, scope, true);
  return Library(std::move(functions), library.gradients(), library.extra());
}

class ForeignCallable : public Callable {
 public:
  /// `parameters` and `results` are the types of the inputs and outputs, or empty if not known.
  ForeignCallable(const Api& api, const Subgraph& subgraph, const std::vector<Type>& parameters,
                  const std::vector<Type>& results, const Device& device)
      : api_(api),
        specs_(subgraph.input_specs),
        main_{subgraph.inputs, subgraph.outputs, subgraph.targets} {
    const Graph graph = needed_part(subgraph);
    const std::string scope = free_scope(graph);
    std::vector<Node> nodes = graph.nodes();
    std::vector<Node> added;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (!parameters[index].is_sequence()) continue;
      Node& node = nodes[graph.index_of(main_.inputs[index].node)];
      const EnteringSequence sequence(parameters[index].element(), node,
                                      fmt::format("{}/in{}/", scope, index), added);
      main_.inputs[index] = sequence.input();
      entering_.emplace(index, sequence);
    }
    for (size_t index = 0; index < results.size(); ++index) {
      if (!results[index].is_sequence()) continue;
      leaving_.try_emplace(index, results[index].element(), fmt::format("{}/out{}/", scope, index),
                           added);
    }
    keep_pooled_gradients(nodes, scope, false);
    for (Node& node : nodes) node.device = to_string(device);
    nodes.insert(nodes.end(), added.begin(), added.end());
    graph_ = to_foreign(
        api,
        Graph(std::move(nodes), keeping_pooled_gradients(graph.library(), scope), graph.extra()));

    init_.inputs = main_.inputs;
    if (!subgraph.init_op.empty()) init_.targets = {subgraph.init_op};
    const auto has_state = [](const auto& op) { return op.second == OpStatus::kStateful; };
    if (std::ranges::none_of(ops_of(api, graph), has_state))
      shared_ = std::make_shared<Session>(api, graph_);
  }

  void call(std::span<Tensor> arguments, std::vector<Tensor>& results, Invocation&) const override {
    const std::vector<ForeignTensor> fed = convert(arguments);
    // Only a new session is sure to hold nothing of another client's call.
    const auto session = shared_ ? shared_ : std::make_shared<const Session>(api_, graph_);
    session->run(init_, fed);
    results.clear();
    for (const ForeignTensor& result : session->run(main_, fed)) {
      const auto sequence = leaving_.find(results.size());
      results.push_back(sequence == leaving_.end()
                            ? from_foreign(api_, result)
                            : to_tensor(sequence->second.wrap(session, result)));
    }
  }

 private:
  std::vector<ForeignTensor> convert(std::span<Tensor> arguments) const {
    if (arguments.size() != specs_.size()) {
      throw ExecutionError("expected {} arguments, got {}", specs_.size(), arguments.size());
    }
    std::vector<ForeignTensor> fed;
    for (size_t index = 0; index < arguments.size(); ++index) {
      Tensor argument = std::move(arguments[index]);
      const TensorSpec& spec = specs_[index];
      if (argument.dtype() != spec.dtype || !spec.shape.covers(argument.shape())) {
        throw ExecutionError("argument {}: expected {}, got {}", index, spec, argument.spec());
      }
      if (const auto sequence = entering_.find(index); sequence != entering_.end())
        argument = sequence->second.serialize(*to_dataset(argument));
      fed.push_back(to_foreign(api_, argument));
    }
    return fed;
  }

  const Api& api_;
  std::vector<TensorSpec> specs_;
  Request init_;
  Request main_;
  std::map<size_t, EnteringSequence> entering_;
  std::map<size_t, LeavingSequence> leaving_;
  ForeignGraph graph_;
  /// Set if the graph has no state.
  std::shared_ptr<const Session> shared_;
};

}  // namespace

TensorFlowEngine::TensorFlowEngine(const TensorFlowOptions& options, std::string_view device)
    : api_(load_api(options.library)),
      allow_io_(options.allow_io),
      devices_(Session(api_, to_foreign(api_, Graph())).devices()),
      device_(find_device(device, devices_)) {}

void TensorFlowEngine::check_ops(std::span<const Subgraph> subgraphs) const {
  OpNames all;
  OpNames unknown;
  for (const Subgraph& subgraph : subgraphs) {
    for (const auto& [op, status] : ops_of(api_, needed_part(subgraph)))
      (status == OpStatus::kUnknown ? unknown : all).insert(op);
  }
  if (!unknown.empty()) throw ValueError("TensorFlow lacks these ops: {}", join(unknown));
  if (!allow_io_) internal::check_confined(std::move(all));
}

CallablePtr TensorFlowEngine::load(const Subgraph& subgraph) const {
  return load(subgraph, {}, {});
}

CallablePtr TensorFlowEngine::load_graph_of(const GraphProgram& program) const {
  const Type& type = program.type();
  return load(program.subgraph(), type.parameter().value_or(Type()).leaves(),
              type.result().leaves());
}

CallablePtr TensorFlowEngine::load(const Subgraph& subgraph, const std::vector<Type>& parameters,
                                   const std::vector<Type>& results) const {
  check_ops({&subgraph, 1});
  return std::make_shared<ForeignCallable>(api_, subgraph, parameters, results, device_);
}

namespace internal {

EngineDef tensorflow_engine_def() {
  return {.name = EngineKind::kTensorFlow,
          .title = "TensorFlow",
          .takes_missing_ops = true,
          .make = [](const EngineOptions& options, const NativeOptions&) {
            return std::make_shared<TensorFlowEngine>(options.tensorflow, options.device);
          }};
}

}  // namespace internal
}  // namespace hansa
