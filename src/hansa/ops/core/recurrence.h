// Internal. What the ops of recurrent layers share, above all their formulas' loop over time.
#pragma once

#include <functional>
#include <vector>

#include "hansa/graph/builder.h"

namespace hansa::internal {

/// Each tensor of the state, and each that a step gives, is a matrix of one and the same shape.
struct Recurrence {
  /// Each is steps x batch x a width of its own.
  std::vector<Symbol> sequences;
  std::vector<Symbol> weights;
  std::vector<Symbol> state;
  /// How many tensors a step gives after the next state.
  size_t results = 0;
  /// The first steps, which are run: an int32 scalar, or invalid for all. The others give zeros.
  Symbol length;
  bool backwards = false;
};

/// Takes a step's item of each sequence, the weights and the state. It may use no other tensor.
using Cell = std::function<std::vector<Symbol>(const std::vector<Symbol>& arguments)>;

/// Gives the last state, and then each of the steps' results as a sequence.
std::vector<Symbol> recur(const Recurrence& recurrence, const Cell& cell);

/// Throws a `ValueError` unless the input may have that shape.
void expect_input_shape(const OpCall& call, size_t input, const Shape& expected);

/// Cuts the last axis into equal parts.
std::vector<Symbol> split_gates(const Symbol& gates, int count);

}  // namespace hansa::internal
