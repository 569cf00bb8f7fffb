#include "hansa/engine/lower.h"

#include "hansa/base/nesting.h"
#include "hansa/base/random.h"
#include "hansa/engine/graph_run.h"
#include "hansa/engine/rewrite_switches.h"
#include "hansa/engine/survey.h"
#include "hansa/graph/function_graph.h"
#include "hansa/local/transparent_splice.h"
#include "hansa/ops/variable.h"

namespace hansa::engine {
namespace {

/// A function with its attributes filled in. Its stateful nodes are among its targets.
struct Body {
  FunctionRef function;
  Subgraph subgraph;
  /// Set once an op has loaded it.
  CallablePtr callable;
};

/// What the programs of one graph and of its functions share.
class Loading {
 public:
  Loading(const Library& library, const OpRegistry& registry, const Finish& finish)
      : ops(registry), survey(library, registry), library_(library), finish_(finish) {}

  Body& body(const FunctionRef& function) {
    const auto [first, last] = bodies_.equal_range(function.name);
    for (auto found = first; found != last; ++found) {
      if (found->second.function == function) return found->second;
      count(1);
    }
    Subgraph subgraph = internal::instantiate(library_.at(function.name), ops,
                                              {.library = library_, .attrs = function.attrs});
    if (first != last) count(std::ssize(subgraph.graph.nodes()));
    for (const Node& node : subgraph.graph.nodes()) {
      if (survey.visit(node).stateful) subgraph.targets.push_back(node.name);
    }
    // An attribute's default may name a function that no node does.
    survey.check_ops();
    return bodies_.emplace(function.name, Body{function, std::move(subgraph)})->second;
  }

  CallablePtr load(const FunctionRef& function);

  /// The survey cannot foresee all the work that attributes ask for, so it is counted as well.
  void count(int64_t operations) {
    operations_ += operations;
    check_size(operations_);
  }
  static void check_size(int64_t operations) {
    if (operations <= limits::kOperations) return;
    throw LimitError("the graph has more than {} nodes once its calls are inlined",
                     limits::kOperations);
  }

  const OpRegistry& ops;
  Survey survey;
  int depth = 0;

 private:
  const Library& library_;
  const Finish& finish_;
  std::multimap<std::string, Body> bodies_;
  int64_t operations_ = 0;
};

/// Where a run's nodes stand in the computation.
struct Scope {
  /// Put before their names.
  std::string prefix;
  uint64_t key = 0;
  bool in_init = false;

  uint64_t key_of(const Node& node) const {
    std::string_view name = node.name;
    if (name.starts_with(internal::kTransparentScope))
      name.remove_prefix(internal::kTransparentScope.size());
    return derive_key(key, name) & ~uint64_t{1};
  }
};

/// Makes one program.
class Lowering {
 public:
  Lowering(Loading& loading, const Subgraph& subgraph) : loading_(loading) {
    for (const TensorSpec& spec : subgraph.input_specs) {
      program_.parameters.push_back(program_.add_value({spec.dtype, spec.shape}));
    }
  }

  Program lower_graph(const Subgraph& subgraph) && {
    GraphRun init(subgraph, program_.parameters);
    if (!subgraph.init_op.empty()) init.require(subgraph.init_op);
    GraphRun main = run_of(subgraph, program_.parameters);
    int64_t size = 0;
    for (GraphRun* run : {&init, &main}) {
      for_each_node(*run,
                    [&](const Node& node, size_t) { size += loading_.survey.visit(node).size; });
    }
    loading_.survey.check_ops();
    Loading::check_size(size);
    emit(init, {}, {.in_init = true});
    program_.results = emit(main, subgraph.outputs, {});
    return std::move(program_);
  }

  Program lower_function(const Body& body) && {
    program_.results =
        expand(body, program_.parameters, {.key = derive_key(1, body.function.name)});
    return std::move(program_);
  }

 private:
  static GraphRun run_of(const Subgraph& subgraph, const std::vector<Id>& arguments) {
    GraphRun run(subgraph, arguments);
    for (const Endpoint& output : subgraph.outputs) run.require(output);
    for (const std::string& target : subgraph.targets) run.require(target);
    return run;
  }

  static void for_each_node(GraphRun& run, const std::function<void(const Node&, size_t)>& visit) {
    for (const uint32_t index : run.schedule()) {
      const Node& node = run.graph().nodes()[index];
      with_context([&] { return describe_node(node.name, node.op); }, [&] { visit(node, index); });
    }
  }

  /// Gives the values of `outputs`.
  std::vector<Id> emit(GraphRun& run, const std::vector<Endpoint>& outputs, const Scope& scope) {
    for_each_node(run, [&](const Node& node, size_t index) {
      std::vector<Id> inputs;
      inputs.reserve(node.inputs.size());
      for (const Endpoint& input : node.inputs) inputs.push_back(run.value(input));
      const Library& library = run.graph().library();
      const auto callee = called_function(node, library);
      run.define(index, callee ? emit_call(node, *callee, library, std::move(inputs), scope)
                               : emit_op(node, std::move(inputs), scope));
      loading_.count(1);
    });
    std::vector<Id> results;
    results.reserve(outputs.size());
    for (const Endpoint& output : outputs)
      results.push_back(dereference(run.value(output), scope.prefix + output.node));
    return results;
  }

  std::vector<Id> expand(const Body& body, const std::vector<Id>& arguments, Scope scope) {
    const NestingGuard guard(loading_.depth, "a chain of function calls");
    const FunctionRef& function = body.function;
    scope.prefix = function.name + "::";
    return with_context([&] { return fmt::format("function '{}'", function.name); },
                        [&] {
                          internal::check_arguments(body.subgraph, program_.infos(arguments));
                          GraphRun run = run_of(body.subgraph, arguments);
                          std::vector<Id> results = emit(run, body.subgraph.outputs, scope);
                          internal::check_results(run.graph().library().at(function.name).signature,
                                                  function.attrs, program_.infos(results));
                          return results;
                        });
  }

  std::vector<Id> emit_call(const Node& node, const FunctionRef& callee, const Library& library,
                            std::vector<Id> arguments, const Scope& scope) {
    for (Id& id : arguments) id = dereference(id, scope.prefix + node.name);
    std::vector<Id> results = expand(loading_.body(callee), arguments,
                                     {.key = scope.key_of(node), .in_init = scope.in_init});
    internal::check_results(signature_of(node.op, library, loading_.ops), node.attrs,
                            program_.infos(results));
    return results;
  }

  std::vector<Id> emit_op(const Node& node, std::vector<Id> inputs, const Scope& scope) {
    if (node.op == "Placeholder") throw ValueError("it is needed, but no argument feeds it");
    Instruction instruction{.op = &loading_.ops.at(node.op),
                            .inputs = std::move(inputs),
                            .name = scope.prefix + node.name,
                            .key = scope.key_of(node) | (scope.in_init ? 1 : 0)};
    Attrs attrs = node.attrs;
    std::vector<TensorInfo> infos;
    for (const Id id : instruction.inputs) infos.push_back(as_value(id));
    std::vector<TensorInfo> outputs = check_node(*instruction.op, instruction.name, infos, attrs);
    // A few bytes can ask for a long list of outputs.
    if (outputs.size() > 1) loading_.count(std::ssize(outputs) - 1);

    const Signature& signature = instruction.op->signature;
    size_t index = 0;
    for (const Arg* arg : expand_args(signature.inputs, attrs)) {
      Id& id = instruction.inputs[index++];
      if (!arg->is_ref) {
        id = dereference(id, instruction.name);
      } else if (!references_.contains(id)) {
        throw TypeError("its input '{}' must be a reference variable", arg->name);
      }
    }
    for (const Arg* arg : expand_args(signature.outputs, attrs)) {
      TensorInfo& info = outputs[instruction.outputs.size()];
      instruction.outputs.push_back(arg->is_ref ? add_reference(info)
                                                : program_.add_value(std::move(info)));
    }
    instruction.attrs = std::make_shared<const Attrs>(std::move(attrs));
    load_functions(node, instruction);
    return program_.code.emplace_back(std::move(instruction)).outputs;
  }

  void load_functions(const Node& node, Instruction& instruction) {
    for (const FunctionRef* function : function_attrs(*instruction.attrs))
      instruction.functions.emplace_back(*function, loading_.load(*function));
    if (!instruction.functions.empty())
      instruction.calls_stateful = loading_.survey.visit(node).stateful;
  }

  Id add_reference(const TensorInfo& held) {
    const Id id = program_.add_value(internal::handle_info(held.shape));
    references_.emplace(id, held.dtype);
    return id;
  }

  /// A reference looks like the value that it holds.
  TensorInfo as_value(Id id) const {
    const auto found = references_.find(id);
    if (found == references_.end()) return program_.values[id];
    return {found->second, internal::held_shape(program_.values[id])};
  }

  /// Reads a reference here and now. Any other value is left alone.
  Id dereference(Id id, const std::string& reader) {
    if (!references_.contains(id)) return id;
    const Id value = program_.add_value(as_value(id));
    program_.code.push_back(
        {.op = &loading_.ops.at("ReadVariableOp"),
         .attrs = std::make_shared<const Attrs>(Attrs{{"dtype", program_.values[value].dtype}}),
         .inputs = {id},
         .outputs = {value},
         .name = reader});
    return value;
  }

  Loading& loading_;
  Program program_;
  /// The handles that stand for reference variables, with the dtype that each holds.
  std::unordered_map<Id, DType> references_;
};

CallablePtr Loading::load(const FunctionRef& function) {
  Body& found = body(function);
  if (!found.callable) {
    found.callable = finish_(Lowering(*this, found.subgraph).lower_function(found));
  }
  return found.callable;
}

}  // namespace

Program lower(const Subgraph& given, const OpRegistry& ops, const Finish& finish) {
  const Subgraph subgraph = rewrite_switches(given, ops);
  Loading loading(subgraph.graph.library(), ops, finish);
  return Lowering(loading, subgraph).lower_graph(subgraph);
}

}  // namespace hansa::engine
