#include "hansa/aggregators/noise_flow.h"

#include <algorithm>
#include <utility>

#include "hansa/aggregators/parts.h"
#include "hansa/compiler/flat_program.h"
#include "hansa/graph/census.h"
#include "hansa/ir/traversal.h"

namespace hansa::aggregators::internal {
namespace {

using compiler::Aggregation;
using compiler::FlatProgram;
using compiler::Operation;
using compiler::PlacedOperation;
using compiler::ValueIds;
using Flows = std::vector<Flow>;
using enum Exposure;

constexpr const char* kNoiseOp = "HansaAddNoise";
constexpr const char* kDiagnosticNode = "hansa_diagnostic";

Flow join(const Flows& flows) {
  Flow all;
  for (const Flow& flow : flows) {
    if (!all.origin) all.origin = flow.origin;
    all.exposure = std::max(all.exposure, flow.exposure);
    all.is_noised = all.is_noised || flow.is_noised;
  }
  return all;
}

/// A tensor of a graph.
struct Inner {
  Flow flow;
  /// Whether it is made of public values and a draw of this call, and so hides a sum that it is
  /// added to. A tree's noise reaches its sum in that way.
  bool is_noise = false;
};

Inner through_node(const Node& node, const std::vector<Inner>& inputs, bool at_server) {
  if (node.name == kDiagnosticNode) return {};
  Flows flows;
  for (const Inner& input : inputs) flows.push_back(input.flow);
  const Flow all = join(flows);
  const bool draws = at_server && node.op == kNoiseOp;
  const bool has_noise = draws || std::ranges::any_of(inputs, &Inner::is_noise);
  if (!has_noise) return {all};
  const bool hides =
      draws ? !join({flows.begin() + 1, flows.end()}).is_exact() : node.op == "AddV2";
  if (hides && all.exposure == kSum) return {{kPublic, true}};
  return {{all.exposure, true, all.origin}, !all.is_exact()};
}

Flows through_graph(const GraphProgram& program, const Flows& arguments, bool at_server) {
  const Subgraph part = program.subgraph();
  const Graph& graph = part.graph;
  // Values also travel through initialized variables and along a loop's back edges.
  const Counts ops = count_ops(graph);
  const bool is_opaque = !part.init_op.empty() || ops.contains("NextIteration");
  std::vector<Inner> nodes(graph.nodes().size(), {is_opaque ? join(arguments) : Flow()});
  for (size_t index = 0; index < part.inputs.size(); ++index) {
    Flow& fed = nodes[graph.index_of(part.inputs[index].node)].flow;
    fed = join({fed, arguments[index]});
  }
  for (const uint32_t index : graph.order()) {
    std::vector<Inner> inputs;
    for (const uint32_t source : graph.predecessors(index)) inputs.push_back(nodes[source]);
    inputs.push_back(nodes[index]);
    nodes[index] = through_node(graph.nodes()[index], inputs, at_server);
  }
  // A draw inside a function is not followed, so it hides nothing.
  const bool draws_unseen =
      at_server && ops.contains(kNoiseOp) &&
      std::cmp_less(std::ranges::count(graph.nodes(), kNoiseOp, &Node::op), ops.at(kNoiseOp));
  Flows results;
  for (const Endpoint& output : part.outputs)
    results.push_back(join({nodes[graph.index_of(output.node)].flow, {kPublic, draws_unseen}}));
  return results;
}

bool is_sum(const Aggregation& aggregation) {
  return aggregation.kind == Aggregation::Kind::kTree && aggregation.intrinsic != Intrinsic::kMin &&
         aggregation.intrinsic != Intrinsic::kMax;
}

/// The flow of every value of a computation.
class Analysis {
 public:
  explicit Analysis(const Computation& computation)
      : program_(compiler::flatten_computation(computation.expr())) {
    compiler::remove_unused(program_);
    flows_.resize(program_.header.values.size());
    for (const auto& item : program_.code)
      std::visit([&](const auto& step) { follow(step); }, item);
  }

  Flows field(std::string_view name) const {
    std::span<const compiler::ValueId> ids = program_.header.results;
    for (const Field& field : program_.header.type.result().fields()) {
      if (field.name == name) return of(ids.first(field.type.leaf_count()));
      ids = ids.subspan(field.type.leaf_count());
    }
    return {};
  }

  /// Whether the result needs the clients' argument of that number.
  bool reads(size_t client_input) const {
    return std::ranges::any_of(program_.code, [&](const auto& item) {
      const auto* placed = std::get_if<PlacedOperation>(&item);
      return placed != nullptr && placed->operation.kind == Operation::Kind::kLoad &&
             placed->operation.index == client_input;
    });
  }

  std::vector<GraphProgramPtr> noise_draws() const {
    std::vector<GraphProgramPtr> draws;
    for (const auto& item : program_.code) {
      const auto* placed = std::get_if<PlacedOperation>(&item);
      if (placed == nullptr || placed->per_client ||
          placed->operation.kind != Operation::Kind::kCall)
        continue;
      const GraphProgramPtr& graph = program_.header.programs[placed->operation.index];
      if (count_ops(graph->graph()).contains(kNoiseOp)) draws.push_back(graph);
    }
    return draws;
  }

 private:
  Flows of(std::span<const compiler::ValueId> ids) const {
    Flows flows;
    for (const compiler::ValueId id : ids) flows.push_back(flows_[id]);
    return flows;
  }

  void follow(const PlacedOperation& placed) {
    const Operation& operation = placed.operation;
    const Flows inputs = of(operation.inputs);
    Flow all = join(inputs);
    if (operation.kind == Operation::Kind::kLoad) all.exposure = kOwn;
    if (operation.kind == Operation::Kind::kCountClients) all.exposure = kSum;
    const Flows outputs =
        operation.kind == Operation::Kind::kCall
            ? through_graph(*program_.header.programs[operation.index], inputs, !placed.per_client)
            : Flows(operation.outputs.size(), all);
    for (size_t index = 0; index < outputs.size(); ++index)
      flows_[operation.outputs[index]] = outputs[index];
  }

  /// Even a sum of constants is exact: it counts the cohort.
  void follow(const Aggregation& aggregation) {
    Flow all = join({join(of(aggregation.inputs)), join(of(compiler::server_inputs(aggregation)))});
    all.exposure = is_sum(aggregation) && all.exposure <= kOwn ? kSum : kUnbounded;
    if (!all.origin && !aggregation.origin.empty())
      all.origin = std::make_shared<const std::string>(aggregation.origin);
    for (const compiler::ValueId id : aggregation.outputs) flows_[id] = all;
  }

  FlatProgram program_;
  Flows flows_;
};

bool has_noise_op(const Computation& computation) {
  bool found = false;
  visit_preorder(computation.expr(), [&](const Expr& part) {
    if (found || part.kind() != Expr::Kind::kCompiled) return;
    const auto* program = dynamic_cast<const GraphProgram*>(part.program().get());
    found = program != nullptr && count_ops(program->graph()).contains(kNoiseOp);
  });
  return found;
}

/// The path, such as ".inner.count", to the first exact tensor of a value with these flows.
std::string path_to_exact(const Type& type, std::span<const Flow> flows) {
  if (type.is_federated()) return path_to_exact(type.member(), flows);
  if (!type.is_struct()) return "";
  for (size_t index = 0; index < type.size(); ++index) {
    const Field& field = type.fields()[index];
    const std::span<const Flow> own = flows.first(field.type.leaf_count());
    if (std::ranges::any_of(own, &Flow::is_exact))
      return path_step(field.name, index) + path_to_exact(field.type, own);
    flows = flows.subspan(own.size());
  }
  return "";
}

void check_not_exact(const Computation& next, std::string_view name, const Flows& flows,
                     std::string_view remedy) {
  const auto first = std::ranges::find_if(flows, &Flow::is_exact);
  if (first == flows.end()) return;
  throw ValueError(
      "the process's {}{} would bypass the privacy noise, with exact figures from the clients; "
      "{}{}",
      name, path_to_exact(next.type().result()[name], flows), remedy,
      first->origin ? "\n  they are gathered at " + *first->origin : "");
}

}  // namespace

std::vector<GraphProgramPtr> noise_draws(const Computation& computation) {
  return Analysis(computation).noise_draws();
}

void check_nothing_exact_is_kept(const Computation& next, std::string_view remedy) {
  const Analysis analysis(next);
  check_not_exact(next, "state", analysis.field("state"), remedy);
  Flows kept = analysis.field("client_state");
  for (Flow& flow : kept) {
    if (flow.exposure == kOwn) flow = {};
  }
  check_not_exact(next, "client_state", kept, remedy);
}

std::vector<Flow> flows_into(const Computation& computation, std::string_view name) {
  return Analysis(computation).field(name);
}

bool adds_noise(const AggregationProcess& process) {
  return has_noise_op(process.next) && join(flows_into(process.next, "result")).is_noised;
}

Traced as_diagnostic(const Traced& value) {
  return map_local({value}, [](const Symbol& x) {
    return x.graph().output(x.graph().add("Identity", {x}, {}, {.name = kDiagnosticNode}));
  });
}

void check_noise_covers(const AggregationProcess& process) {
  if (!has_noise_op(process.next)) return;
  const Analysis analysis(process.next);
  if (!join(analysis.field("result")).is_noised) return;
  if (process.is_weighted() && analysis.reads(1)) {
    throw ValueError(
        "the clients' weights would bypass the privacy noise, or let one client count for more "
        "than the clip allows; use the private aggregator by itself, which is a mean already, and "
        "weigh the clients alike");
  }
  for (const auto& [name, remedy] :
       {std::pair("state",
                  "a threshold that is learned without noise does that, so give clipping and "
                  "zeroing fixed norms, or let the private aggregator adapt its own clip"),
        {"result",
         "use the private aggregator by itself, which is a mean already, and put only a sum inside "
         "it"},
        {"measurements", "measure only the aggregator's result"}}) {
    const Flows flows = analysis.field(name);
    if (!join(flows).is_exact()) continue;
    throw ValueError(
        "the aggregator's {}{} would bypass the privacy noise, with exact figures from the "
        "clients; {}",
        name, path_to_exact(process.next.type().result()[name], flows), remedy);
  }
}

void check_noise_covers_state(const Computation& next) {
  if (!has_noise_op(next)) return;
  const Flows flows = flows_into(next, "state");
  if (!join(flows).is_noised) return;
  check_not_exact(next, "state", flows,
                  "send all that the server keeps through the private aggregator");
}

}  // namespace hansa::aggregators::internal
