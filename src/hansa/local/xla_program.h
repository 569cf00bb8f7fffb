// Internal. TFF's XLA computations. The transformations see a leaf that they cannot open, and the
// runtime a graph of one node, whose op only the XLA engine has.
#pragma once

#include <string>

#include "hansa/local/graph_program.h"

namespace hansa {

class XlaProgram : public LocalProgram {
 public:
  /// Always the same `graph_of_module`. Throws a `ValueError` if the module is malformed or reaches
  /// outside itself, and a `TypeError` if it does not fit the type.
  virtual GraphProgramPtr as_graph() const = 0;
};

/// The op's attribute `module` is a handle to one of these. No file can hold a handle, so only a
/// module that `as_graph` has checked can run.
struct XlaModule : Opaque {
  static constexpr const char* kOp = "HansaXlaModule";
  /// An `HloModuleProto` from the leaves of the parameter to a tuple of those of the result.
  std::string bytes;
  std::vector<TensorSpec> results;
};

/// The leaves of `type` are tensors with static shapes.
GraphProgramPtr graph_of_module(const Type& type, std::string bytes);
bool is_xla_module(const GraphProgram& program);

/// As `graph_program_of`, but it also takes an XLA computation.
GraphProgramPtr runnable_program_of(const Expr& expr);

}  // namespace hansa
