// What a framework saves of a model besides its weights: frozen tensors, and further names.
#pragma once

#include <map>
#include <set>
#include <string>

#include "hansa/learning/layout.h"
#include "hansa/tensor/tensor.h"

namespace hansa::learning {

/// A tensor that no step changes. It is in no state, message or checkpoint.
struct Constant {
  /// In its user's layout.
  Tensor shown() const;

  /// As the kernels read it. The model's graphs share its elements.
  Tensor laid;
  Layout layout;
  /// Its own.
  Shape shape;
};

struct Constants {
  std::map<std::string, Constant> tensors;
  /// From a further name of a weight or of a constant, as tied parameters have, to its first.
  std::map<std::string, std::string> aliases;
};

/// Throws a `ValueError` unless the layout orders the elements of a tensor of that shape.
void check_layout(const Layout& layout, const Shape& shape);

/// Throws a `ValueError` if a constant does not fit its layout, a name is taken twice, or an alias
/// leads to neither a constant nor one of `weights`.
void check_constants(const Constants& constants, const std::set<std::string>& weights);

}  // namespace hansa::learning
