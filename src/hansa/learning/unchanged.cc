#include "hansa/learning/unchanged.h"

#include <algorithm>

namespace hansa::learning::internal {
namespace {

bool only_reads(const Node& node, int input) {
  constexpr std::string_view kReaders[] = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd",
                                           "VariableShape", "VarIsInitializedOp"};
  if (std::ranges::count(kReaders, node.op) > 0) return true;
  // TensorFlow notes this on its calls, loops and branches.
  const auto noted = node.attrs.find("_read_only_resource_inputs");
  const AttrList* inputs = noted == node.attrs.end() ? nullptr : noted->second.get_if<AttrList>();
  return inputs != nullptr && std::ranges::count(inputs->ints, input) > 0;
}

}  // namespace

Copies::Copies(Graph graph) : graph_(std::move(graph)) {
  for (const Node& node : graph_.nodes()) {
    int input = 0;
    for (const Endpoint& source : node.inputs) uses_[source.node].push_back({&node, input++});
  }
}

Endpoint Copies::before_identities(Endpoint tensor) const {
  while (true) {
    const Node& node = graph_.node(tensor.node);
    if (node.op != "Identity" && node.op != "IdentityN") return tensor;
    tensor = node.inputs.at(tensor.index);
  }
}

Endpoint Copies::original_of(Endpoint tensor) const {
  // A malformed graph may assign a variable from itself.
  for (size_t left = graph_.nodes().size(); left > 0; --left) {
    tensor = before_identities(tensor);
    const Node& node = graph_.node(tensor.node);
    if (node.op != "ReadVariableOp") break;
    const Node* assignment =
        only_assignment(graph_.node(before_identities(node.inputs.at(0)).node));
    if (assignment == nullptr) break;
    tensor = assignment->inputs.at(1);
  }
  return tensor;
}

const Node* Copies::only_assignment(const Node& variable) const {
  if (variable.op != "VarHandleOp") return nullptr;
  const Node* assignment = nullptr;
  for (std::vector<const Node*> handles = {&variable}; !handles.empty();) {
    const auto found = uses_.find(handles.back()->name);
    handles.pop_back();
    if (found == uses_.end()) continue;
    for (const auto& [node, input] : found->second) {
      if (node->op == "Identity") {
        handles.push_back(node);
      } else if (node->op == "AssignVariableOp" && assignment == nullptr) {
        assignment = node;
      } else if (!only_reads(*node, input)) {
        return nullptr;
      }
    }
  }
  return assignment;
}

}  // namespace hansa::learning::internal
