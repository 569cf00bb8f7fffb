// Internal. Sequences as the tf.data graphs that TFF's files hold.
#pragma once

#include "hansa/graph/graph.h"
#include "hansa/graph/kernel.h"
#include "hansa/types/value.h"

namespace hansa::internal {

/// A graph whose `_Retval` node yields a dataset, loaded on the native engine.
class SequenceGraph {
 public:
  /// Throws a `ValueError` if the engine cannot run it.
  explicit SequenceGraph(const Graph& graph);

  /// A new dataset, whose elements are checked as they are read. The graph's component `i` is the
  /// leaf `order[i]` of `element`. Random ops are keyed by the pass, or else by `key`.
  DatasetPtr run(const Type& element, std::vector<size_t> order, uint64_t key) const;

 private:
  CallablePtr callable_;
};

/// The dataset that the graph's `_Retval` node yields, with its components in declared order.
DatasetPtr run_sequence_graph(const Graph& graph, const Type& element);

/// A graph that yields the elements. Its size is linear, and its depth logarithmic, in their
/// number.
Graph make_sequence_graph(const Dataset& dataset, const Type& element);

/// Throws a `LimitError` if a sequence that is being written out has come to that many elements.
void check_written_elements(size_t count);

}  // namespace hansa::internal
