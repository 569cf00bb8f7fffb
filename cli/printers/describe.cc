#include "cli/printers/describe.h"

#include <unordered_set>

#include "hansa/compiler/compile.h"
#include "hansa/graph/census.h"
#include "hansa/ir/traversal.h"

namespace hansa::cli {
namespace {

constexpr size_t kMostShown = 32;

/// A heading, and the body's lines indented under it.
std::string section(std::string_view heading, std::string_view body) {
  std::string text = fmt::format("{}\n", heading);
  for (const char letter : body) {
    if (text.back() == '\n') text += "  ";
    text += letter;
  }
  return text.back() == '\n' ? text : text + '\n';
}

std::string tally(const Counts& counts) {
  std::vector<std::string> parts;
  for (const auto& [name, count] : counts) {
    parts.push_back(fmt::format("{} {}", name.empty() ? "(none)" : name, count));
  }
  return parts.empty() ? "none" : join(parts);
}

/// The size of some tensors and sequences, as far as their types tell it.
std::string payload(const std::vector<Type>& leaves) {
  if (leaves.empty()) return "nothing";
  double bytes = 0;
  bool exact = true;
  for (const Type& leaf : leaves) {
    if (leaf.is_tensor() && is_plain(leaf.dtype()) && leaf.shape().is_static()) {
      bytes +=
          static_cast<double>(leaf.shape().elements()) * static_cast<double>(size_of(leaf.dtype()));
    } else {
      exact = false;
    }
  }
  return fmt::format("{}{:.0f} bytes in {} tensor{}", exact ? "" : "at least ", bytes,
                     leaves.size(), leaves.size() == 1 ? "" : "s");
}

std::string traffic(const compiler::StagedProgram& program) {
  std::string text;
  for (size_t index = 0; index < program.stages.size(); ++index) {
    const compiler::Stage& stage = program.stages[index];
    if (!stage.has_clients()) continue;
    std::vector<Type> down;
    for (const compiler::ValueId id : stage.client.captured) {
      if (!program.values[id].per_client) down.push_back(program.values[id].type);
    }
    std::vector<Type> up;
    for (const compiler::Aggregation& aggregation : stage.aggregations) {
      std::ranges::copy(aggregation.sent.leaves(), std::back_inserter(up));
    }
    text += fmt::format("stage {}: each client receives {}, and sends {}\n", index, payload(down),
                        payload(up));
  }
  return text.empty() ? "nothing" : text;
}

std::string stages_and_traffic(const Expr& computation) {
  try {
    const compiler::StagedProgram staged = compiler::compile(
        computation.type().is_function() ? computation : Expr::lambda({}, computation));
    return section("stages", to_string(staged)) + section("network", traffic(staged));
  } catch (const TypeError& error) {
    // A higher-order function, say, is worth a look although it cannot run by itself.
    return section("stages", fmt::format("none: {}", error.what()));
  }
}

}  // namespace

std::vector<Expr> local_computations_in(const Expr& computation) {
  std::vector<Expr> all;
  std::unordered_set<const LocalProgram*> seen;
  visit_preorder(computation, [&](const Expr& expr) {
    if (expr.kind() != Expr::Kind::kCompiled) return;
    const auto* program = dynamic_cast<const GraphProgram*>(expr.program().get());
    if (program != nullptr && seen.insert(program).second) all.push_back(expr);
  });
  return all;
}

std::string describe(const Expr& computation) {
  std::string text = section("type", to_string(computation.type())) +
                     section("program", to_formatted_string(computation)) +
                     stages_and_traffic(computation);
  for (const Expr& local : local_computations_in(computation)) {
    text += section(to_string(local), fmt::format("type: {}\n{}", local.type(),
                                                  describe(graph_program_of(local)->graph())));
  }
  return text;
}

std::string describe(const Graph& graph) {
  std::vector<std::string_view> functions;
  for (const Function& function : graph.library().functions()) functions.push_back(function.name());
  return fmt::format("nodes: {}\nfunctions: {}\nvariables: {}\nops: {}\ndevices: {}\n",
                     graph.nodes().size(), functions.empty() ? "none" : join(functions),
                     count_variables(graph), tally(count_ops(graph)), tally(count_devices(graph)));
}

std::string describe(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return to_string(value.tensor(), kMostShown);
    case Value::Kind::kStruct:
      for (size_t index = 0; index < value.size(); ++index) {
        const std::string& name = value.name(index);
        parts.push_back((name.empty() ? "" : name + "=") + describe(value[index]));
      }
      return "<" + join(parts, ",") + ">";
    case Value::Kind::kSequence: {
      const auto iterator = value.dataset()->iterate();
      for (std::vector<Tensor> leaves; parts.size() <= kMostShown && iterator->next(leaves);) {
        parts.push_back(describe(unflatten(leaves, value.element_type())));
      }
      break;
    }
    case Value::Kind::kClients:
      while (parts.size() <= kMostShown && parts.size() < value.size()) {
        parts.push_back(describe(value.client(parts.size())));
      }
      break;
  }
  if (parts.size() > kMostShown) parts.back() = "...";
  const std::string items = join(parts, ",");
  return value.kind() == Value::Kind::kClients ? "{" + items + "}" : "[" + items + "]*";
}

}  // namespace hansa::cli
