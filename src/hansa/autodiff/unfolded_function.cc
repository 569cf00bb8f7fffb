#include "hansa/autodiff/unfolded_function.h"

#include <set>

#include "hansa/graph/function_graph.h"
#include "hansa/graph/outline.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;
using Key = std::pair<size_t, int>;

Key key_of(const Symbol& tensor) { return {tensor.node().id, tensor.index()}; }

std::span<const Shape> recorded_shapes(const Attrs& attrs, std::string_view name) {
  const auto found = attrs.find(name);
  const AttrList* list = found == attrs.end() ? nullptr : found->second.get_if<AttrList>();
  return list == nullptr ? std::span<const Shape>() : list->shapes;
}

/// TensorFlow records the shape of a variable in place of that of its handle.
void refine(const Symbols& tensors, std::span<const Shape> shapes) {
  for (size_t index = 0; index < std::min(tensors.size(), shapes.size()); ++index) {
    const Symbol& tensor = tensors[index];
    if (tensor.dtype() != DType::kResource && tensor.shape().merge(shapes[index]))
      tensor.refine_shape(shapes[index]);
  }
}

const BuiltNode& add_like(const GraphBuilder& graph, Node node, const Symbols& inputs,
                          std::vector<std::string> control_inputs) {
  node.attrs.erase("_class");
  return graph.add(node.op, inputs, std::move(node.attrs),
                   {.name = node.name, .control_inputs = std::move(control_inputs)});
}

/// The nodes that `roots` need, short of the tensors at which the search `stops`.
std::set<size_t> needed_nodes(const GraphBuilder& graph, const Symbols& tensors,
                              std::vector<size_t> roots,
                              const std::function<bool(const Key&)>& stops, bool with_control) {
  for (const Symbol& tensor : tensors) {
    if (tensor.is_valid() && !stops(key_of(tensor))) roots.push_back(tensor.node().id);
  }
  std::set<size_t> needed;
  while (!roots.empty()) {
    const BuiltNode& node = graph.node(roots.back());
    roots.pop_back();
    if (node.def.op == "Placeholder" || !needed.insert(node.id).second) continue;
    for (const BuiltNode::Source& source : node.sources) {
      if (!stops({source.node, source.index})) roots.push_back(source.node);
    }
    for (const std::string& name : node.def.control_inputs) {
      if (with_control) roots.push_back(graph.node(name).id);
    }
  }
  return needed;
}

/// Builds `tensors` again, on `given` in the place of `known`. With `targets`, those are built too,
/// the tensors wait for them, and nodes keep their control inputs.
Symbols copy(const GraphBuilder& graph, const Symbols& tensors, const Symbols& known,
             const Symbols& given, const std::vector<size_t>* targets) {
  std::map<Key, Symbol> copies;
  for (size_t index = 0; index < known.size(); ++index) {
    if (known[index].is_valid()) copies[key_of(known[index])] = given[index];
  }
  const auto is_given = [&](const Key& key) { return copies.contains(key); };
  const std::vector<size_t> roots = targets != nullptr ? *targets : std::vector<size_t>();
  std::map<size_t, std::string> names;
  for (const size_t id : needed_nodes(graph, tensors, roots, is_given, targets != nullptr)) {
    const BuiltNode& node = graph.node(id);
    Symbols inputs;
    for (const BuiltNode::Source& source : node.sources)
      inputs.push_back(copies.at({source.node, source.index}));
    std::vector<std::string> awaited;
    for (const std::string& name : node.def.control_inputs) {
      const auto found = names.find(graph.node(name).id);
      if (targets != nullptr && found != names.end()) awaited.push_back(found->second);
    }
    // The shapes are recorded for the gradient of the function that the copy will be part of.
    const std::vector<Shape> shapes = shapes_of(outputs_of(graph, node));
    Node def = node.def;
    if (!inputs.empty()) def.attrs["_output_shapes"] = shapes;
    const BuiltNode& made = add_like(graph, std::move(def), inputs, std::move(awaited));
    names[id] = made.def.name;
    const Symbols outputs = outputs_of(graph, made);
    refine(outputs, shapes);
    for (const Symbol& output : outputs) copies.emplace(Key{id, output.index()}, output);
  }
  std::vector<std::string> awaited;
  awaited.reserve(roots.size());
  for (const size_t id : roots) awaited.push_back(names.at(id));
  if (!awaited.empty()) awaited = {graph.add("NoOp", {}, {}, {.control_inputs = awaited}).def.name};
  Symbols made;
  for (const Symbol& tensor : tensors) {
    made.push_back(tensor.is_valid() ? copies.at(key_of(tensor)) : tensor);
    if (!awaited.empty())
      made.back() = graph.output(graph.add("Identity", {made.back()}, {}, {"", awaited}));
  }
  return made;
}

}  // namespace

UnfoldedFunction::UnfoldedFunction(EffectFinder& finder, const FunctionRef& function,
                                   const std::vector<TensorInfo>& infos)
    : finder_(&finder), name_(function.name), body_{finder.graph().size(), 0} {
  const GraphBuilder& graph = finder.graph();
  const Library library = finder.library_with(name_);
  const Function& definition = library.at(name_);
  const Subgraph body =
      instantiate(definition, graph.ops(), {.library = library, .attrs = function.attrs});
  if (body.inputs.size() != infos.size())
    throw TypeError("'{}' takes {} arguments, not {}", name_, body.inputs.size(), infos.size());
  std::vector<const BuiltNode*> built(body.graph.nodes().size());
  const auto node_of = [&](const std::string& name) -> const BuiltNode& {
    const BuiltNode* node = built[body.graph.index_of(name)];
    if (node == nullptr) throw ValueError("no gradient passes a loop of Switch and Merge");
    return *node;
  };
  for (size_t index = 0; index < infos.size(); ++index) {
    TensorInfo info = infos[index];
    info.dtype = body.input_specs[index].dtype;
    built[index] = &arguments_.emplace_back(placeholder_like(graph, info)).node();
  }
  refine(arguments_, recorded_shapes(definition.attrs, "_input_shapes"));
  stateful_.resize(arguments_.size());
  for (const uint32_t index : body.graph.order()) {
    if (index < arguments_.size()) continue;
    const Node& node = body.graph.nodes()[index];
    Symbols inputs;
    std::vector<std::string> awaited;
    for (const Endpoint& input : node.inputs)
      inputs.push_back(graph.output(node_of(input.node), input.index));
    for (const std::string& name : node.control_inputs) awaited.push_back(node_of(name).def.name);
    built[index] = &add_like(graph, node, inputs, std::move(awaited));
    refine(outputs_of(graph, *built[index]), recorded_shapes(node.attrs, "_output_shapes"));
    stateful_.push_back(finder.of(node).stateful);
    if (stateful_.back()) targets_.push_back(built[index]->id);
  }
  for (const Endpoint& output : body.outputs)
    results_.push_back(graph.output(node_of(output.node), output.index));
  body_.end = graph.size();
}

Dependence UnfoldedFunction::dependence(const std::vector<bool>& wanted) const {
  Symbols xs;
  for (size_t index = 0; index < arguments_.size(); ++index) {
    if (wanted[index]) xs.push_back(arguments_[index]);
  }
  return {*finder_, body_, xs};
}

Symbols UnfoldedFunction::differentiate(const std::vector<bool>& wanted,
                                        const Symbols& seeds) const {
  return with_context(
      [&] { return fmt::format("function '{}'", name_); },
      [&] { return backpropagate(*finder_, dependence(wanted), results_, seeds, arguments_); });
}

Symbols UnfoldedFunction::needs(const Symbols& tensors) const {
  const GraphBuilder& graph = finder_->graph();
  std::set<Key> met;
  const auto stops = [&](const Key& key) {
    const size_t place = key.first - body_.first;
    if (key.first >= body_.end || (place >= arguments_.size() && !stateful_[place])) return false;
    met.insert(key);
    return true;
  };
  needed_nodes(graph, tensors, {}, stops, false);
  Symbols needed;
  for (const auto& [id, index] : met) needed.push_back(graph.output(graph.node(id), index));
  return needed;
}

std::optional<size_t> UnfoldedFunction::place_of(const Symbol& tensor) const {
  const size_t place = tensor.node().id - body_.first;
  return place < arguments_.size() ? std::optional(place) : std::nullopt;
}

Symbols UnfoldedFunction::forward(const Symbols& given, const Symbols& kept) const {
  return copy(finder_->graph(), joined(results_, kept), arguments_, given, &targets_);
}

Symbols UnfoldedFunction::backward(const Symbols& tensors, const Symbols& known,
                                   const Symbols& given) const {
  return copy(finder_->graph(), tensors, known, given, nullptr);
}

Symbols extend_node(const GraphBuilder& graph, const BuiltNode& node, const Body& body) {
  Symbols inputs;
  for (const BuiltNode::Source& source : node.sources)
    inputs.push_back(graph.output(graph.node(source.node), source.index));
  Symbols results;
  const FunctionRef function = closed_function(graph, specs_of(inputs), body, results);
  const auto count = static_cast<int64_t>(node.outputs.size());
  turn_into_call(graph, node, function, specs_of(results));
  const Symbols outputs = outputs_of(graph, node);
  return {outputs.begin() + count, outputs.end()};
}

Symbols placeholders_like(std::span<const Symbol> tensors) {
  Symbols made;
  for (const Symbol& tensor : tensors)
    made.push_back(tensor.is_valid() ? tensor.graph().placeholder(tensor.info().spec()) : tensor);
  return made;
}

}  // namespace hansa::internal
