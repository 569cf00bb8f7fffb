// Internal. Makes an optimizer of a rule that updates one tensor of the weights at a time.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hansa/learning/optimizers.h"

namespace hansa::learning::elementwise {

/// One field of an optimizer's state.
struct Part {
  enum Kind { kHparam, kStep, kPerWeight };

  std::string name;
  Kind kind;
  double first = 0;
};

/// Hyperparameters. They throw a `ValueError` for a value below 0, and the second from 1 on too.
Part non_negative(const char* name, double value);
Part fraction(const char* name, double value);

/// What a rule sees of one tensor of the weights.
class Slice {
 public:
  Slice(const Symbols& state, Symbol w, Symbol g)
      : weight(std::move(w)), gradient(std::move(g)), state_(state) {}

  /// A scalar of the state, in the tensor's dtype.
  Symbol operator[](std::string_view name) const;

  Symbol weight;
  Symbol gradient;
  /// This tensor's share of each part that is kept per weight, in order.
  std::vector<Symbol> slots;

 private:
  const Symbols& state_;
};

/// `rule` replaces a slice's weight and slots. It sees the step already advanced.
Optimizer optimizer_of(const std::vector<Part>& parts, const std::function<void(Slice&)>& rule);

}  // namespace hansa::learning::elementwise
