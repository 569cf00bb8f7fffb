// Internal. Which tensors and variables of a graph vary with some of its tensors.
#pragma once

#include <span>
#include <vector>

#include "hansa/autodiff/effects.h"

namespace hansa::internal {

/// The nodes from `first` up to `end`.
struct NodeRange {
  size_t first;
  size_t end;
};

class Dependence {
 public:
  /// A node that has a dependent input.
  struct Step {
    size_t node;
    /// For each input, whether it depends, or what it points to does at that time.
    std::vector<bool> wanted;
    Effects effects;
    /// The variables that it may change.
    std::vector<size_t> written;
    /// Whether it is sure to run, and just once.
    bool runs;
    /// Whether its functions may find a dependent variable by its name.
    bool reads_by_name;
  };

  /// A handle among `xs` stands for the first value of its variable. With `ys`, the nodes that run
  /// are those that they need, after those that the graph's initializers need. Otherwise all do.
  Dependence(EffectFinder& finder, NodeRange range, std::span<const Symbol> xs,
             std::span<const Symbol> ys = {});

  /// For a handle, as its variable is in the end.
  bool depends(const Symbol& tensor) const;
  /// In the order in which they run.
  const std::vector<Step>& steps() const { return steps_; }
  /// Those that a handle may point to. Tables, stacks and all other state count as variables.
  std::span<const size_t> variables(const Symbol& tensor) const;
  size_t variable_count() const { return stored_.size(); }

 private:
  struct Mark {
    bool depends = false;
    std::vector<size_t> variables;
  };

  /// Null outside the range.
  const Mark* find(const BuiltNode::Source& source) const;
  bool depends(const BuiltNode::Source& source) const;
  std::vector<bool> ancestors(std::vector<size_t> roots) const;
  size_t add_variable();
  void find_variables(const BuiltNode& node);
  void visit(const BuiltNode& node, bool runs);

  EffectFinder* finder_;
  NodeRange range_;
  std::vector<std::vector<Mark>> marks_;
  /// For each variable, whether its value depends.
  std::vector<bool> stored_;
  std::map<std::string, size_t> named_;
  std::vector<Step> steps_;
};

/// Whether the node sets its first input's variable to its second input, or adds or subtracts that.
enum class Assignment { kNone, kSet, kAdd, kSubtract };
Assignment assignment_of(const Node& node);

}  // namespace hansa::internal
