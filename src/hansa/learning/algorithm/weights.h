// Some of a model's trainable tensors, or anything of their shapes, as one value with arithmetic.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hansa/learning/model.h"

namespace hansa::algorithm {

namespace internal {
struct Catalog;
struct Statistics;
struct Session;
}  // namespace internal

/// Names, shapes and layouts are those of the model's own framework.
class Weights {
 public:
  std::vector<std::string> names() const;
  /// Throws a `ValueError` if it has no tensor of that name.
  Symbol tensor(const std::string& name) const;
  /// In the order of `names`.
  std::vector<Symbol> tensors() const;
  /// Other tensors, of any shapes, under the same names.
  Weights with_tensors(const std::vector<Symbol>& tensors) const;

  /// The tensors that a pattern stands for, as in `learning::weights_matching`. Throws a
  /// `ValueError` if there is none.
  Weights operator[](const std::string& pattern) const;
  /// Those that have one of these names.
  Weights named(const std::vector<std::string>& names) const;
  /// The tensors that `part` has too, and those that it has not.
  Weights only(const Weights& part) const;
  Weights without(const Weights& part) const;
  /// With the tensors of `part` in the place of its own.
  Weights replace(const Weights& part) const;

  Weights zeros() const;
  /// Over all tensors together, as float32 scalars.
  Symbol dot(const Weights& other) const;
  Symbol norm() const;

  /// `fn` must treat each element alike, whatever its place.
  Weights map(const std::function<Symbol(const Symbol&)>& fn) const;
  /// Likewise. Throws a `ValueError` unless the two have the same names.
  Weights map(const Weights& other,
              const std::function<Symbol(const Symbol&, const Symbol&)>& fn) const;

  /// Whether it is a model's, rather than a gradient or a part.
  bool has_statistics() const { return statistics_ != nullptr; }
  /// The same with a copy of its statistics, such as batch norm's, so that a pass of the model on
  /// it leaves those of the client as they are.
  Weights aside() const;

  /// The tensors in the order of elements that the kernels want, and the way back.
  std::vector<Symbol> held() const;
  Weights with_held(const std::vector<Symbol>& held) const;
  /// Whether the elements that `held` gives for the two are in one order.
  bool is_held_as(const Weights& other) const;

 private:
  friend struct internal::Session;

  struct Entry {
    /// Among the model's trainable tensors.
    size_t index;
    Symbol held;
    /// True unless it has another shape than the model's tensor.
    bool is_laid_out;
  };

  Weights() = default;
  Entry entry_for(size_t index, const Symbol& tensor) const;
  Symbol shown(const Entry& entry) const;
  const Entry* find(size_t index) const;
  Weights filtered(const std::function<bool(size_t index)>& is_kept) const;

  std::shared_ptr<const internal::Catalog> catalog_;
  /// By rising index.
  std::vector<Entry> entries_;
  /// Those that go with it through the model. A gradient, for one, has none.
  std::shared_ptr<internal::Statistics> statistics_;
};

// A `Symbol` is a scalar, of any real dtype.

Weights operator+(const Weights& a, const Weights& b);
Weights operator-(const Weights& a, const Weights& b);
Weights operator*(const Weights& a, const Weights& b);
Weights operator-(const Weights& a);
Weights operator*(double factor, const Weights& a);
Weights operator*(const Symbol& factor, const Weights& a);
Weights operator/(const Weights& a, double divisor);
Weights operator/(const Weights& a, const Symbol& divisor);
Weights where(const Symbol& condition, const Weights& if_true, const Weights& if_false);

template <typename Other>
Weights& operator+=(Weights& a, const Other& b) {
  return a = a + b;
}
template <typename Other>
Weights& operator-=(Weights& a, const Other& b) {
  return a = a - b;
}

/// Of the scalar `loss`, with respect to each tensor of `at`.
Weights gradient(const Symbol& loss, const Weights& at);

}  // namespace hansa::algorithm
