#include "hansa/learning/algorithm/excerpt.h"

#include <algorithm>

#include "hansa/graph/prune.h"
#include "hansa/learning/algorithm/liveness.h"

namespace hansa::algorithm::internal {
namespace {

class Writer {
 public:
  Writer(const Recording& recording, const Excerpt& part) : recording_(recording), part_(part) {}

  Computation write(const Graph& whole) && {
    std::optional<Binding> parameter;
    size_t leaf = 0;
    if (part_.parameter) {
      parameter = bind(*part_.parameter, [&](const TensorSpec& spec) {
        Endpoint given = add("Placeholder", {}, {{"dtype", spec.dtype}, {"shape", spec.shape}});
        stand_ins_.emplace(part_.keys.at(leaf++), given);
        return given;
      });
    }
    for (const size_t id : part_.nodes) {
      const BuiltNode& built = recording_.graph().node(id);
      Node node = built.def;
      for (size_t edge = 0; edge < node.inputs.size(); ++edge)
        node.inputs[edge] = endpoint_of({built.sources[edge].node, built.sources[edge].index});
      nodes_.push_back(std::move(node));
    }
    const std::vector<Symbol> results = part_.result.leaves();
    leaf = 0;
    Binding result = bind(part_.result.type(), [&](const TensorSpec& spec) {
      return add("Identity", {endpoint_of(results[leaf++])}, {{"T", spec.dtype}});
    });
    std::string init_op;
    if (!part_.initializers.empty()) {
      init_op = add("NoOp", {}, {}).node;
      nodes_.back().control_inputs = part_.initializers;
    }
    return Computation(Expr::compiled(std::make_shared<const GraphProgram>(GraphProgram::Parts{
        .type = Type::function(part_.parameter, part_.result.type()),
        .graph = prune_graph(Graph(std::move(nodes_), whole.library(), whole.extra()), added_),
        .parameter = std::move(parameter),
        .result = std::move(result),
        .init_op = std::move(init_op)})));
  }

 private:
  static Binding bind(const Type& type, const std::function<Endpoint(const TensorSpec&)>& make) {
    if (!type.is_struct()) {
      return {type.is_sequence() ? Binding::Kind::kSequence : Binding::Kind::kTensor,
              make(carrier_spec(type))};
    }
    Binding binding;
    for (const Field& field : type.fields()) binding.elements.push_back(bind(field.type, make));
    return binding;
  }

  Endpoint add(const char* op, std::vector<Endpoint> inputs, Attrs attrs) {
    const std::string& name = added_.emplace_back(fmt::format("boundary/{}_{}", op, added_.size()));
    nodes_.push_back(
        {.name = name, .op = op, .inputs = std::move(inputs), .attrs = std::move(attrs)});
    return {name};
  }

  Endpoint endpoint_of(const Key& key) {
    const Symbol symbol = recording_.value_of(key);
    if (std::ranges::binary_search(part_.nodes, key.node)) return symbol.endpoint();
    if (const auto found = stand_ins_.find(key); found != stand_ins_.end()) return found->second;
    HANSA_CHECK(is_known(symbol));
    return stand_ins_[key] =
               add("Const", {}, {{"dtype", symbol.dtype()}, {"value", symbol.info().value}});
  }

  const Recording& recording_;
  const Excerpt& part_;
  std::vector<Node> nodes_;
  std::vector<std::string> added_;
  std::map<Key, Endpoint> stand_ins_;
};

}  // namespace

Computation excerpt(const Recording& recording, const Graph& whole, const Excerpt& part) {
  return Writer(recording, part).write(whole);
}

}  // namespace hansa::algorithm::internal
