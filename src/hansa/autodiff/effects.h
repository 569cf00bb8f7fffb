// Internal. What a node does with its inputs, found by reading the functions that it calls.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hansa/graph/builder.h"

namespace hansa::internal {

/// Of a node, or of a function. Where it cannot be told, it says too much.
struct Effects {
  /// Whether a second run may give other results, or change anything.
  bool stateful = false;
  /// Whether a function finds a variable by its name.
  bool names_variables = false;
  /// For each input, whether what it points to may change, if it is a handle.
  std::vector<bool> writes;
  /// From an output to the input that it always is.
  std::map<size_t, size_t> passed;
  /// For each output, the inputs with which it may vary. If empty, each may vary with all.
  std::vector<std::vector<bool>> reach;

  bool reaches(size_t input, size_t output) const { return reach.empty() || reach[output][input]; }
};

/// Whether a tensor may vary smoothly with another. A list may, and so may what has no known dtype.
bool can_vary(DType dtype);

class EffectFinder {
 public:
  explicit EffectFinder(GraphBuilder graph) : graph_(std::move(graph)) {}

  const GraphBuilder& graph() const { return graph_; }
  /// The graph's library, at least as late as it was when it got this function.
  const Library& library_with(std::string_view function);

  Effects of(const Node& node);
  const Effects& of(const FunctionRef& function);
  /// The function that a node does nothing but call.
  std::optional<FunctionRef> callee(const Node& node);

 private:
  Effects read_body(const FunctionRef& function);
  Effects of_branches(const Node& node, const std::vector<FunctionRef>& branches);
  /// `input_of` has the node's input for each of the step's arguments, of which the state is first.
  Effects of_loop(const Node& node, const Effects& step, const std::vector<size_t>& input_of);

  GraphBuilder graph_;
  Library library_;
  std::map<std::string, Effects> known_;
  int depth_ = 0;
};

/// Whether its framework was told to give it another gradient, as by `tf.custom_gradient`.
bool has_own_gradient(const Node& node);

/// If the node declares a variable that other nodes may find by a name.
std::optional<std::string> variable_name(const Node& node);

/// The branches of an `If` or a `Case`, in order. Nothing for another op.
std::vector<FunctionRef> branches_of(const Node& node);

}  // namespace hansa::internal
