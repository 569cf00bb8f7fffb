#include "hansa/engine/embed.h"

#include "hansa/base/random.h"
#include "hansa/engine/engine_chooser.h"
#include "hansa/local/xla_program.h"
#include "hansa/ops/builtin.h"

namespace hansa {
namespace {

/// A program has checked that the bound nodes exist. Only their ops tell which outputs do.
void check_bound_outputs(const Graph& graph, const Binding& binding, std::string_view role,
                         const OpRegistry& ops) {
  for (const Binding* leaf : binding.leaves()) {
    const Node& node = graph.node(leaf->tensor.node);
    const OpDef* op = ops.find(node.op);
    if (op == nullptr || std::ranges::any_of(op->signature.outputs, &Arg::is_list)) continue;
    if (leaf->tensor.index < 0 || leaf->tensor.index >= std::ssize(op->signature.outputs)) {
      throw TypeError("the {} is bound to '{}', but {} has no such output", role, leaf->tensor,
                      describe_node(node.name, node.op));
    }
  }
}

/// `wanted` is for XLA, which has what the native engine cannot take.
std::shared_ptr<const Engine> engine_for(const GraphProgram& program, EngineOptions wanted,
                                         const NativeOptions& native) {
  const auto xla = [&] { return engine_named(EngineKind::kXla).make(wanted, native); };
  if (!wanted.xla.plugin.empty()) return xla();
  try {
    find_device(wanted.device);
  } catch (const ValueError& absent) {
    try {
      return xla();
    } catch (const Error& error) {
      throw ValueError("{}; XLA may have more, but {}", absent.what(), error.what());
    }
  }
  wanted.device = "CPU";
  return is_xla_module(program) ? xla() : native_engine(native);
}

}  // namespace

DeviceValue EmbeddedComputation::call(const Value* argument) const {
  if ((argument != nullptr) != type_.parameter().has_value()) {
    throw TypeError("a computation of type {} takes {} argument", type_, argument ? "no" : "an");
  }
  std::vector<Tensor> arguments;
  if (argument != nullptr) flatten(*argument, *type_.parameter(), arguments);
  Invocation invocation{.random_key = fresh_key()};
  std::vector<Tensor> results;
  callable_->call(arguments, results, invocation);
  return {unflatten(results, type_.result()), device_};
}

EmbeddedComputation embed_tensorflow_computation(const Expr& computation,
                                                 const std::optional<Type>& type,
                                                 std::string_view device,
                                                 const NativeOptions& options,
                                                 const XlaOptions& xla) {
  const GraphProgramPtr program = runnable_program_of(computation);
  if (type && !type->is_equivalent_to(program->type())) {
    throw TypeError("expected a computation of type {}, got one of type {}", *type,
                    program->type());
  }
  const OpRegistry& ops = options.ops != nullptr ? *options.ops : builtin_ops();
  check_bound_outputs(program->graph(), program->parts().parameter.value_or(Binding()), "parameter",
                      ops);
  check_bound_outputs(program->graph(), program->parts().result, "result", ops);
  EmbeddedComputation embedded;
  embedded.type_ = program->type();
  EngineOptions wanted{.kind = EngineKind::kXla, .device = std::string(device), .xla = xla};
  wanted.xla.every_graph = true;
  const std::shared_ptr<const Engine> engine = engine_for(*program, std::move(wanted), options);
  embedded.device_ = find_device(device, engine->devices());
  embedded.callable_ = engine->load_program(*program);
  return embedded;
}

}  // namespace hansa
