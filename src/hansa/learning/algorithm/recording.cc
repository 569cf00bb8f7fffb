#include "hansa/learning/algorithm/recording.h"

#include <algorithm>
#include <set>
#include <utility>

#include "hansa/graph/outline.h"
#include "hansa/graph/references.h"
#include "hansa/local/trace.h"
#include "hansa/ops/builtin.h"

namespace hansa::algorithm::internal {
namespace {

/// It stands for a fold, so that a gradient finds it. Its inputs are those of `ReduceDataset`.
constexpr const char* kMarker = "Fold";

thread_local Recording* innermost = nullptr;

/// Calls `visit` on each node from `first` on that `roots` need.
void visit_needed(const GraphBuilder& graph, size_t first, const std::vector<Symbol>& roots,
                  const std::function<void(const BuiltNode&)>& visit) {
  std::vector<bool> needed(graph.size());
  for (const Symbol& root : roots) needed[root.node().id] = true;
  for (size_t id = graph.size(); id-- > first;) {
    if (!needed[id]) continue;
    const BuiltNode& node = graph.node(id);
    visit(node);
    for (const BuiltNode::Source& source : node.sources) needed[source.node] = true;
    for (const std::string& name : node.def.control_inputs) needed[graph.node(name).id] = true;
  }
}

/// Whether it draws random numbers, or any function does that it calls.
bool draws(Node node, const Library& library, const OpRegistry& ops) {
  const OpDef* op = ops.find(node.op);
  bool found = op != nullptr && op->stateful && op->kind == OpKind::kCompute &&
               !op->signature.outputs.empty();
  hansa::internal::visit_function_names(node, [&](const std::string& name) {
    const Function* function = library.find(name);
    found = found ||
            (function != nullptr && std::ranges::any_of(function->nodes, [&](const Node& inner) {
               return draws(inner, library, ops);
             }));
  });
  return found;
}

}  // namespace

const OpRegistry& Recording::ops() {
  static const OpRegistry registry = [] {
    OpRegistry all = builtin_ops();
    all.add(fmt::format("{}(inputs: *Tinputs) -> (components: *output_types)", kMarker),
            {.infer = [](const OpCall&) {}, .gradient = differentiate});
    return all;
  }();
  return registry;
}

Recording::Recording()
    : graph_(ops()), pieces_{{kAtServer}}, outer_(std::exchange(innermost, this)) {}

Recording::~Recording() {
  // A front end may hold a recording long after its round, and drop it in any order or thread.
  for (Recording** link = &innermost; *link != nullptr; link = &(*link)->outer_) {
    if (*link != this) continue;
    *link = outer_;
    return;
  }
}

void Recording::enter(size_t piece) {
  owners_.resize(graph_.size(), current_);
  const std::vector<std::string>& all = graph_.initializers();
  for (; initializers_ < all.size(); ++initializers_)
    pieces_[current_].initializers.push_back(all[initializers_]);
  current_ = piece;
}

void Recording::open(size_t region) {
  pieces_.push_back({region});
  enter(pieces_.size() - 1);
}

void Recording::within(size_t piece, const std::function<void()>& body) {
  const size_t before = current_;
  enter(piece);
  try {
    body();
  } catch (...) {
    enter(before);
    throw;
  }
  enter(before);
}

Symbols Recording::input(const Type& type, const Symbols& needs) {
  Symbols value = stamp_parameter_in_graph("arg", type, graph_).value;
  const std::vector<Symbol> leaves = value.leaves();
  const std::vector<Type> types = type.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    inputs_[leaves[index].node().id] = {needs};
    if (types[index].is_sequence())
      sequences_.emplace(leaves[index], Symbols::sequence(leaves[index], types[index].element()));
  }
  return value;
}

Symbols Recording::value_of(const Key& key) const {
  const auto found = sequences_.find(key);
  return found != sequences_.end() ? found->second
                                   : Symbols(graph_.output(graph_.node(key.node), key.index));
}

std::vector<Symbol> Recording::fold(const Symbols& batches, const std::vector<Symbol>& first,
                                    const Step& step) {
  const size_t around = region();
  const size_t number = folds_.size();
  pieces_[current_].fold = number;
  sequences_.emplace(batches.symbol(), batches);
  parents_.push_back(around);
  open(parents_.size() - 1);
  folds_.emplace_back();

  Fold fold{.region = region(), .batches = batches, .first = first, .first_node = graph_.size()};
  for (const Symbol& tensor : first) {
    fold.now.push_back(input(tensor.info().spec()));
    inputs_[fold.now.back().node().id] = {.fold = number, .place = fold.now.size() - 1};
  }
  fold.batch = input(batches.type().element());
  for (const Symbol& tensor : step(fold.now, fold.batch)) {
    check_visible(tensor);
    fold.next.push_back(graph_.apply("Identity", {tensor}));
  }

  std::set<Key> captured;
  visit_needed(graph_, fold.first_node, fold.next, [&](const BuiltNode& node) {
    for (const BuiltNode::Source& source : node.sources) {
      if (source.node < fold.first_node) captured.emplace(source.node, source.index);
    }
  });
  std::vector<Symbol> inputs = first;
  inputs.insert(inputs.begin(), batches.symbol());
  for (const Key& key : captured) inputs.push_back(value_of(key));
  open(around);
  const BuiltNode& marker =
      graph_.add(kMarker, inputs,
                 {{"output_types", dtypes_of(first)}, {"fold", static_cast<int64_t>(number)}});
  inputs_[marker.id] = {.fold = number};
  fold.last = outputs_of(graph_, marker);
  for (size_t place = 0; place < first.size(); ++place)
    fold.last[place].refine_shape(first[place].shape());
  folds_[number] = fold;
  // What no step changes does not wait for the fold.
  std::vector<Symbol> results = fold.last;
  for (size_t place = 0; place < first.size(); ++place) {
    const BuiltNode::Source source = fold.next[place].node().sources[0];
    if (Key(source.node, source.index) == fold.now[place]) results[place] = first[place];
  }
  return results;
}

std::vector<Symbol> Recording::differentiate(const GradientContext& context) {
  const GraphBuilder& graph = context.graph();
  const Recording* self = innermost;
  while (self != nullptr && self->graph_ != graph) self = self->outer_;
  if (self == nullptr) throw ValueError("this fold is of a round that has ended");
  const Fold& fold = self->folds_.at(get_attr<int64_t>(context.attrs, "fold"));
  // The gradient takes the steps again, inside its own piece.
  const Library library = graph.build().library();
  visit_needed(graph, fold.first_node, fold.next, [&](const BuiltNode& node) {
    const char* problem = node.def.op == kMarker ? "has a fold of its own"
                          : draws(node.def, library, graph.ops())
                              ? "draws random numbers, as dropout does in training"
                          : !self->pieces_[self->piece_of(node.id)].initializers.empty()
                              ? "has TensorFlow's variables or tables"
                              : nullptr;
    if (problem != nullptr)
      throw ValueError("no gradient can be taken through a fold whose step {}", problem);
  });
  std::vector<Symbol> arguments = fold.now;
  const std::vector<Symbol> components = fold.batch.leaves();
  for (const size_t index : graph_component_order(fold.batch.type()))
    arguments.push_back(components[index]);
  std::vector<Symbol> captured;
  const FunctionRef step = outline(graph, fold.first_node, arguments, fold.next, captured);
  const std::vector<Symbol> inputs(context.inputs.begin(), context.inputs.end());
  HANSA_CHECK(inputs.size() == 1 + fold.first.size() + captured.size());
  const BuiltNode& loop = graph.add("ReduceDataset", inputs,
                                    {{"f", step},
                                     {"Tstate", dtypes_of(fold.first)},
                                     {"Targuments", dtypes_of(captured)},
                                     {"output_types", dtypes_of(fold.first)},
                                     {"output_shapes", shapes_of(fold.first)}});
  const std::vector<Symbol> outputs = outputs_of(graph, loop);
  return loop.op->gradient({loop.def.attrs, inputs, outputs, context.output_grads, context.wanted});
}

void Recording::check_visible(const Symbol& symbol) const {
  if (symbol.graph() != graph_) throw ValueError("this value belongs to another computation");
  const size_t source = region_of(symbol.node().id);
  size_t reader = region();
  while (reader != source && reader != kAtServer) reader = parents_[reader];
  if (reader == source) return;
  if (source != kAtClients)
    throw ValueError(
        "a value of one step is used after its fold; make it part of the fold's state");
  throw ValueError(
      "a client's value reaches the server unreduced; return it from the client's work, and take "
      "its sum(), mean() or collect()");
}

std::vector<bool> Recording::readers_of(const Symbols& inputs) const {
  std::vector<bool> reads(graph_.size());
  for (const Symbol& input : inputs.leaves()) reads[input.node().id] = true;
  for (size_t id = 0; id < reads.size(); ++id) {
    for (const BuiltNode::Source& source : graph_.node(id).sources)
      reads[id] = reads[id] || reads[source.node];
  }
  return reads;
}

bool Recording::is_free(const Symbols& value) const {
  bool free = true;
  visit_needed(graph_, 0, value.leaves(),
               [&](const BuiltNode& node) { free = free && !is_input(node.id); });
  return free;
}

}  // namespace hansa::algorithm::internal
