#include "hansa/backends/xla/graph.h"

#include "hansa/backends/cpu/executable.h"
#include "hansa/backends/xla/lowerings/lowering.h"
#include "hansa/engine/expand_formulas.h"
#include "hansa/engine/lower.h"
#include "hansa/engine/passes.h"
#include "hansa/ops/builtin.h"

namespace hansa::xla {
namespace {

bool is_product(const std::string& op) {
  return std::ranges::any_of(std::array{"MatMul", "Conv2", "DepthwiseConv", "Einsum", "LSTM"},
                             [&](const char* part) { return op.find(part) != std::string::npos; });
}

}  // namespace

bool runs_on_device(const OpDef& op) {
  // The axes that `BroadcastGradientArgs` gives follow from shapes, and calls are inlined.
  return op.kind == OpKind::kView || op.formula || rules().contains(op.name()) ||
         lowerings().find(op.name()) != nullptr || op.name() == "BroadcastGradientArgs" ||
         op.name() == "Placeholder" || op.name().ends_with("PartitionedCall");
}

Graph::Graph(const std::shared_ptr<Session>& session, const engine::Program& program, bool optimize,
             bool is_function)
    : program_(program),
      native_(engine::make_executable(program, optimize)),
      on_device_(session, {[this](Tracer& tracer, const Traceds& arguments, const Key& key) {
                   return tracer.run(program_, arguments, {key});
                 }}) {
  // The host runs the graph again if an assertion fails, and words the message.
  for (engine::Instruction& instruction : program_.code) {
    if (instruction.is("Assert")) instruction.inputs.resize(1);
  }
  engine::remove_dead_code(program_);
  for (const engine::Instruction& instruction : program_.code) survey(instruction);
  const auto is_host_value = [&](engine::Id id) { return !is_plain(program_.values[id].dtype); };
  const bool takes_host_values = std::ranges::any_of(program_.parameters, [&](engine::Id id) {
    return is_host_value(id) && (is_function || program_.values[id].dtype != DType::kVariant);
  });
  goes_alone_ =
      host_ops_.empty() && !takes_host_values &&
      std::ranges::none_of(program_.results, is_host_value) &&
      (is_function ? is_heavy_ && !has_state_ : is_heavy_ || session->options().every_graph);
}

void Graph::survey(const engine::Instruction& instruction) {
  const std::string& op = instruction.op->name();
  is_heavy_ = is_heavy_ || is_product(op);
  const auto is_seeded = [&](const char* name) {
    const auto found = instruction.attrs->find(name);
    return found != instruction.attrs->end() && found->second != Attr(0);
  };
  has_state_ = has_state_ || op.starts_with("Var") || is_seeded("seed") || is_seeded("seed2");
  for (const auto& [name, loaded] : instruction.functions) {
    const auto& function = static_cast<const Graph&>(*loaded);
    host_ops_.insert(function.host_ops_.begin(), function.host_ops_.end());
    is_heavy_ = is_heavy_ || function.is_heavy_;
    has_state_ = has_state_ || function.has_state_;
    lacks_lowering_ = lacks_lowering_ || function.lacks_lowering_;
  }
  const auto has = [&](const auto& test) {
    const auto passes = [&](engine::Id id) { return test(program_.values[id].dtype); };
    return std::ranges::any_of(instruction.inputs, passes) ||
           std::ranges::any_of(instruction.outputs, passes);
  };
  const bool has_text = has([](DType dtype) { return dtype == DType::kString; });
  if (runs_on_device(*instruction.op) && (!has_text || rules().contains(op))) return;
  host_ops_.insert(op);
  if (!has(std::not_fn(is_plain)) && !op.starts_with("Hansa")) lacks_lowering_ = true;
}

void Graph::call(std::span<Tensor> arguments, std::vector<Tensor>& results,
                 Invocation& invocation) const {
  if (goes_alone_) {
    std::vector<Column> columns;
    for (const Tensor& argument : arguments) columns.push_back({argument});
    std::vector<Tensor> totals;
    if (const auto made = on_device_.run({&invocation.random_key, 1}, columns, totals)) {
      results.clear();
      for (const Column& column : *made) results.push_back(column[0]);
      return;
    }
  }
  native_->call(arguments, results, invocation);
}

std::shared_ptr<const Graph> load_graph(const std::shared_ptr<Session>& session,
                                        const Subgraph& subgraph, const NativeOptions& native) {
  const engine::Finish finish = [&](const engine::Program& function) {
    return std::make_shared<Graph>(session, function, native.optimize, true);
  };
  const OpRegistry& ops = native.ops != nullptr ? *native.ops : builtin_ops();
  const Subgraph plain = engine::expand_formulas(subgraph, ops, engine::Expansion::kAll);
  return std::make_shared<Graph>(session, engine::lower(plain, ops, finish), native.optimize,
                                 false);
}

void announce_host_ops(Session& session, std::span<const std::shared_ptr<const Graph>> graphs) {
  std::set<std::string> ops;
  for (const auto& graph : graphs) {
    if (graph && graph->is_missed()) ops.insert(graph->host_ops().begin(), graph->host_ops().end());
  }
  session.notify(ops, [](const std::string& names) {
    return fmt::format("the host runs the graphs with these ops, which XLA cannot: {}", names);
  });
}

}  // namespace hansa::xla
