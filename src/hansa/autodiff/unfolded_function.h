// Internal. A library function and its gradient, as nodes from which copies can be made.
#pragma once

#include <map>
#include <vector>

#include "hansa/autodiff/backpropagation.h"
#include "hansa/ops/control_flow.h"

namespace hansa::internal {

/// Its nodes stand on placeholders in the graph, where nothing needs them.
class UnfoldedFunction {
 public:
  using Symbols = std::vector<Symbol>;

  /// `infos` hold for the arguments of every call.
  UnfoldedFunction(EffectFinder& finder, const FunctionRef& function,
                   const std::vector<TensorInfo>& infos);

  const Symbols& arguments() const { return arguments_; }
  const Symbols& results() const { return results_; }
  Dependence dependence(const std::vector<bool>& wanted) const;

  /// Gives a gradient or none for each argument. `seeds` has a placeholder or none for each result.
  Symbols differentiate(const std::vector<bool>& wanted, const Symbols& seeds) const;
  /// What `tensors` are made of that a second run cannot give: arguments, and the outputs of the
  /// body's stateful nodes.
  Symbols needs(const Symbols& tensors) const;
  /// Its place among the arguments.
  std::optional<size_t> place_of(const Symbol& tensor) const;

  /// Runs the whole body on `given`, and gives its results and then `kept`.
  Symbols forward(const Symbols& given, const Symbols& kept = {}) const;
  /// Computes `tensors`, with `given` in the place of `known`: what they need, and the seeds. An
  /// invalid one stays so.
  Symbols backward(const Symbols& tensors, const Symbols& known, const Symbols& given) const;

 private:
  EffectFinder* finder_;
  std::string name_;
  NodeRange body_;
  Symbols arguments_;
  Symbols results_;
  /// The nodes that run although no result may need them.
  std::vector<size_t> targets_;
  std::vector<bool> stateful_;
};

/// Makes a node the call of `body` on its inputs, which gives the node's outputs and then others.
/// Gives the others.
std::vector<Symbol> extend_node(const GraphBuilder& graph, const BuiltNode& node, const Body& body);

/// An invalid one stays so.
std::vector<Symbol> placeholders_like(std::span<const Symbol> tensors);

inline std::vector<Symbol> joined(std::vector<Symbol> first, std::span<const Symbol> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace hansa::internal
