// Reads a classifier's outputs and labels as questions of yes or no, one for each class or label.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/graph/builder.h"

namespace hansa::learning {

/// What the shapes do not tell.
struct Reading {
  /// Whether the outputs are probabilities and not logits. By default, they are if a sigmoid or a
  /// softmax made them.
  std::optional<bool> probabilities;
  /// A probability above it is a yes. By default 0.5. Of more than two classes, the highest wins.
  std::optional<double> threshold;
  /// A label that counts for nothing, as every negative one and NaN do.
  std::optional<int64_t> ignored;
  /// The axis of the outputs that has the classes or the labels. By default the last if the shapes
  /// allow it, and else axis 1.
  std::optional<int> class_axis;
  /// Whether all classes' questions are pooled as one, rather than measured apart.
  bool micro = false;
};

/// Matrices with a row for each labelled position, and a column for each question. Two classes are
/// one question, that of class 1.
struct Decisions {
  /// Float32, in the order of the probabilities.
  Symbol scores;
  // Booleans. The first two are false where the third is.
  Symbol truth;
  Symbol predicted;
  Symbol counted;
  /// Whether the columns are classes, of which a position has one.
  bool is_exclusive = false;
};

/// Throws a `ValueError` unless the shapes are a classifier's. A label that is neither a class nor
/// ignored fails the call that meets it.
Decisions read_decisions(const Symbol& outputs, const Symbol& labels, const Reading& reading);

}  // namespace hansa::learning
