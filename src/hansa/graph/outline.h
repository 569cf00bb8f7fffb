// Makes a library function of part of a graph under construction.
#pragma once

#include <vector>

#include "hansa/graph/builder.h"

namespace hansa {

/// Makes a function of the nodes from `first` on that `outputs` need. `arguments` are placeholders
/// among those nodes. The earlier tensors that the nodes use become its last arguments, and are
/// appended to `captured`.
FunctionRef outline(const GraphBuilder& graph, size_t first, const std::vector<Symbol>& arguments,
                    const std::vector<Symbol>& outputs, std::vector<Symbol>& captured);

std::vector<Symbol> outputs_of(const GraphBuilder& graph, const BuiltNode& node);
std::vector<DType> dtypes_of(const std::vector<Symbol>& symbols);
std::vector<Shape> shapes_of(const std::vector<Symbol>& symbols);

}  // namespace hansa
