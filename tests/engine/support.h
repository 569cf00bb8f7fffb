// Builds and runs graphs that have functions, variables and datasets.
#pragma once

#include <string>
#include <vector>

#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {

using Symbols = std::vector<Symbol>;
using Texts = std::vector<std::string>;
using ::testing::HasSubstr;

/// The built-in ops, with `Address(x)`, which is where the elements of `x` lie, and `Lacking(x)`
/// and `Wanting(x)`, which cannot run.
const OpRegistry& test_ops();

/// Adds to the graph's library a function that may call those already there.
FunctionRef define(const GraphBuilder& graph, const std::string& name,
                   const std::vector<DType>& parameters, const BuildMany& body,
                   const Texts& control_outputs = {});

Symbols outputs_of(const GraphBuilder& graph, const BuiltNode& node);
Symbol int32(const GraphBuilder& graph, int32_t value);
Symbol int64(const GraphBuilder& graph, int64_t value);

/// The handle of a variable that the graph's init op sets.
Symbol variable(const std::string& name, const Symbol& initial);
/// Adds an op on a variable, and gives the node's name.
std::string write(std::string_view op, const Symbol& handle, const Symbol& value,
                  const Texts& after = {});
Symbol read(const Symbol& handle, const Texts& after = {}, DType dtype = DType::kInt32);

/// With the graph's initializers as the init op.
Subgraph subgraph_of(const GraphBuilder& graph, const Symbols& outputs);
CallablePtr load(const Subgraph& subgraph, bool optimize = true);
std::vector<Tensor> call(const Callable& callable, uint64_t random_key = 0,
                         std::vector<Tensor> arguments = {});
/// Runs a graph that takes nothing, twice with the passes on and once with them off. The test fails
/// unless all agree. Gives each result as text; that of a dataset lists its elements.
Texts results(const GraphBuilder& graph, const Symbols& outputs);
Texts results(const Symbols& outputs);
/// The message of the `ExecutionError` that the graph gives both ways.
std::string failure(const Symbols& outputs);
std::string text_of(const Tensor& tensor);

}  // namespace hansa::test
