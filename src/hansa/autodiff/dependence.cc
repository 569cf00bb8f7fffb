#include "hansa/autodiff/dependence.h"

namespace hansa::internal {
namespace {

BuiltNode::Source source_of(const Symbol& tensor) { return {tensor.node().id, tensor.index()}; }

bool is_handle(const BuiltNode& node, size_t output) {
  if (node.outputs[output].dtype == DType::kResource) return true;
  return node.op != nullptr && output == 0 && node.op->signature.outputs[0].is_ref;
}

}  // namespace

Assignment assignment_of(const Node& node) {
  std::string_view op = node.op;
  if (op.ends_with("VariableOp")) op.remove_suffix(std::string_view("VariableOp").size());
  if (op == "Assign") return Assignment::kSet;
  if (op == "AssignAdd") return Assignment::kAdd;
  return op == "AssignSub" ? Assignment::kSubtract : Assignment::kNone;
}

Dependence::Dependence(EffectFinder& finder, NodeRange range, std::span<const Symbol> xs,
                       std::span<const Symbol> ys)
    : finder_(&finder), range_(range) {
  const GraphBuilder& graph = finder.graph();
  // It stands for the variables that only functions name.
  named_[""] = add_variable();
  std::vector<BuiltNode::Source> back_edges;
  for (size_t id = range.first; id < range.end; ++id) {
    find_variables(graph.node(id));
    for (const BuiltNode::Source& source : graph.node(id).sources) {
      if (source.node >= id) back_edges.push_back(source);
    }
  }
  std::vector<size_t> results;
  std::vector<size_t> initializers;
  for (const Symbol& y : ys) results.push_back(y.node().id);
  for (const std::string& name : graph.initializers()) {
    if (!ys.empty()) initializers.push_back(graph.node(name).id);
  }
  const std::vector<bool> early = ancestors(initializers);
  const std::vector<bool> late = ys.empty() ? std::vector(early.size(), true) : ancestors(results);

  const auto dependent_edges = [&] {
    return std::ranges::count_if(back_edges, [&](const auto& source) { return depends(source); });
  };
  for (int64_t before = -1; std::exchange(before, dependent_edges()) != dependent_edges();) {
    steps_.clear();
    stored_.assign(stored_.size(), false);
    for (const Symbol& x : xs) {
      Mark& mark = marks_[x.node().id - range.first][x.index()];
      if (x.dtype() != DType::kResource) mark.variables.clear();
      for (const size_t variable : mark.variables) stored_[variable] = true;
      mark.depends = mark.variables.empty();
    }
    for (const bool first_run : {true, false}) {
      for (size_t place = 0; place < early.size(); ++place) {
        if (early[place] == first_run)
          visit(graph.node(range.first + place), early[place] != late[place]);
      }
    }
  }
}

const Dependence::Mark* Dependence::find(const BuiltNode::Source& source) const {
  if (source.node < range_.first || source.node - range_.first >= marks_.size()) return nullptr;
  const std::vector<Mark>& marks = marks_[source.node - range_.first];
  return source.index < std::ssize(marks) ? &marks[source.index] : nullptr;
}

bool Dependence::depends(const BuiltNode::Source& source) const {
  const Mark* mark = find(source);
  const auto is_stored = [&](size_t variable) -> bool { return stored_[variable]; };
  return mark != nullptr && (mark->depends || std::ranges::any_of(mark->variables, is_stored));
}

bool Dependence::depends(const Symbol& tensor) const { return depends(source_of(tensor)); }

std::span<const size_t> Dependence::variables(const Symbol& tensor) const {
  const Mark* mark = find(source_of(tensor));
  return mark == nullptr ? std::span<const size_t>() : mark->variables;
}

std::vector<bool> Dependence::ancestors(std::vector<size_t> roots) const {
  const GraphBuilder& graph = finder_->graph();
  std::vector<bool> found(range_.end - range_.first);
  while (!roots.empty()) {
    const BuiltNode& node = graph.node(roots.back());
    roots.pop_back();
    if (node.id < range_.first || node.id >= range_.end || found[node.id - range_.first]) continue;
    found[node.id - range_.first] = true;
    for (const BuiltNode::Source& source : node.sources) roots.push_back(source.node);
    for (const std::string& name : node.def.control_inputs) roots.push_back(graph.node(name).id);
  }
  return found;
}

size_t Dependence::add_variable() {
  stored_.push_back(false);
  return stored_.size() - 1;
}

void Dependence::find_variables(const BuiltNode& node) {
  std::vector<Mark> marks(node.outputs.size());
  const auto given = [&](size_t input) {
    const Mark* mark = find(node.sources[input]);
    return mark == nullptr ? std::vector<size_t>() : mark->variables;
  };
  std::optional<Effects> effects;
  for (size_t output = 0; output < marks.size(); ++output) {
    // A dataset's functions use the variables that they captured when it is read.
    const bool is_dataset = node.outputs[output].dtype == DType::kVariant &&
                            node.def.op.find("Dataset") != std::string::npos &&
                            node.def.op != "ReduceDataset";
    if (!is_dataset && !is_handle(node, output)) continue;
    std::vector<size_t>& variables = marks[output].variables;
    if (!is_dataset && !effects) effects = finder_->of(node.def);
    if (const auto name = variable_name(node.def)) {
      if (!named_.contains(*name)) named_[*name] = add_variable();
      variables = {named_[*name]};
    } else if (assignment_of(node.def) != Assignment::kNone) {
      variables = given(0);
    } else if (!is_dataset && effects->passed.contains(output)) {
      variables = given(effects->passed[output]);
    } else {
      for (size_t input = 0; input < node.sources.size(); ++input)
        std::ranges::copy(given(input), std::back_inserter(variables));
      if (!is_dataset) variables.push_back(add_variable());
    }
  }
  marks_.push_back(std::move(marks));
}

void Dependence::visit(const BuiltNode& node, bool runs) {
  Step step{.node = node.id, .runs = runs};
  for (const BuiltNode::Source& source : node.sources) step.wanted.push_back(depends(source));
  const bool is_wanted = std::count(step.wanted.begin(), step.wanted.end(), true) > 0;
  const bool has_named =
      std::ranges::any_of(named_, [&](const auto& entry) -> bool { return stored_[entry.second]; });
  if (!is_wanted && !has_named) return;
  step.effects = finder_->of(node.def);
  step.reads_by_name = has_named && step.effects.names_variables;
  if (!is_wanted && !step.reads_by_name) return;

  const Assignment assignment = assignment_of(node.def);
  for (size_t input = 0; input < node.sources.size(); ++input) {
    const Mark* mark = find(node.sources[input]);
    if (mark == nullptr || !step.effects.writes[input]) continue;
    if (input == 0 || assignment == Assignment::kNone)
      std::ranges::copy(mark->variables, std::back_inserter(step.written));
  }
  if (step.effects.names_variables) {
    for (const auto& entry : named_) step.written.push_back(entry.second);
  }
  std::vector<Mark>& marks = marks_[node.id - range_.first];
  for (size_t output = 0; output < marks.size(); ++output) {
    // It may have filled a variable of its own.
    if (node.outputs[output].dtype == DType::kResource && !step.effects.passed.contains(output))
      step.written.push_back(marks[output].variables.back());
  }
  const bool replaces = assignment == Assignment::kSet && runs && step.written.size() == 1;
  for (const size_t variable : step.written) stored_[variable] = !replaces || step.wanted[1];

  for (size_t output = 0; output < marks.size(); ++output) {
    if (is_handle(node, output) || !can_vary(node.outputs[output].dtype)) continue;
    if (node.def.op == "StopGradient" && !has_own_gradient(node.def)) continue;
    bool depends = step.reads_by_name;
    for (size_t input = 0; input < step.wanted.size(); ++input)
      depends = depends || (step.wanted[input] && step.effects.reaches(input, output));
    marks[output].depends = marks[output].depends || depends;
  }
  steps_.push_back(std::move(step));
}

}  // namespace hansa::internal
