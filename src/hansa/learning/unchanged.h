// Internal. Tells which tensors of a graph are only copies of others.
//
// Python's learning/_variable_writes.py also looks for writes to variables, but while it traces,
// and hands unwritten weights straight through. This sees the finished graph of any `Model`, such
// as one from a file of version 1, whose step copies every weight into a variable and reads it
// back.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hansa/graph/graph.h"

namespace hansa::learning::internal {

class Copies {
 public:
  explicit Copies(Graph graph);

  /// The earliest tensor that is sure to have the same value: through identities, and through a
  /// variable that is assigned once and is otherwise only read, as a frozen Keras layer's are.
  Endpoint original_of(Endpoint tensor) const;

 private:
  struct Use {
    const Node* node;
    int input;
  };

  Endpoint before_identities(Endpoint tensor) const;
  /// Null unless `variable` is a `VarHandleOp` with exactly one assignment and no other write.
  const Node* only_assignment(const Node& variable) const;

  Graph graph_;
  std::map<std::string, std::vector<Use>> uses_;
};

}  // namespace hansa::learning::internal
