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

/// Makes `node` a call of `function` on the same inputs. `results` start with the node's outputs,
/// which stay valid, and may go on with others.
void turn_into_call(const GraphBuilder& graph, const BuiltNode& node, const FunctionRef& function,
                    const std::vector<TensorSpec>& results);

/// A placeholder of which all is known that `info` says, except the value.
Symbol placeholder_like(const GraphBuilder& graph, const TensorInfo& info);

std::vector<Symbol> outputs_of(const GraphBuilder& graph, const BuiltNode& node);
std::vector<DType> dtypes_of(const std::vector<Symbol>& symbols);
std::vector<Shape> shapes_of(const std::vector<Symbol>& symbols);
std::vector<TensorSpec> specs_of(const std::vector<Symbol>& symbols);

}  // namespace hansa
