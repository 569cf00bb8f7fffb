// Builds loops and branches from C++ functions on symbols.
#pragma once

#include <functional>
#include <vector>

#include "hansa/graph/builder.h"

namespace hansa {

/// It may use no tensor but its arguments.
using Body = std::function<std::vector<Symbol>(std::vector<Symbol>)>;

/// Traces `body` for such arguments. `results` get what it gave.
FunctionRef closed_function(const GraphBuilder& graph, const std::vector<TensorSpec>& parameters,
                            const Body& body, std::vector<Symbol>& results);

/// Repeats `step` on the state while `goes_on` gives true.
std::vector<Symbol> loop(const GraphBuilder& graph, const std::vector<Symbol>& state,
                         const Body& goes_on, const Body& step);
/// For a state that may change its shapes, within `specs`.
std::vector<Symbol> loop_of(const GraphBuilder& graph, const std::vector<TensorSpec>& specs,
                            const std::vector<Symbol>& state, const Body& goes_on,
                            const Body& step);

/// Calls the body of that index, or the last one if there is none.
std::vector<Symbol> branch(const Symbol& index, std::vector<Symbol> arguments,
                           const std::vector<Body>& bodies);

/// Folds a step over a dataset. The step is the graph's nodes from `first` on, and may use earlier
/// tensors. It leads from `arguments`, placeholders for the state and then for the element's
/// components, to `next`.
std::vector<Symbol> reduce_dataset(const Symbol& dataset, const std::vector<Symbol>& zero,
                                   size_t first, const std::vector<Symbol>& arguments,
                                   std::vector<Symbol> next);

}  // namespace hansa
