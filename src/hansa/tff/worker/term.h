// Internal. What a worker holds for its client: a value, a function, or a struct of both.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hansa/ir/expr.h"
#include "hansa/runtime/runtime.h"
#include "hansa/types/value.h"

namespace hansa::worker {

/// Whether a `Value` can have that type.
bool is_data(const Type& type);

/// An expression, and the values of its free variables. Immutable. The factories throw a
/// `TypeError` for parts that do not fit.
class Term {
 public:
  Term(Value value, Type type);
  /// The expression must be closed.
  explicit Term(Expr expr) : expr_(std::move(expr)) {}

  /// An empty name means none.
  static Term structure(const std::vector<std::pair<std::string, Term>>& elements);
  Term select(size_t index) const;
  Term call(const std::optional<Term>& argument) const;

  /// The plain value that it comes to. A term whose type is not data stays as it is.
  Term evaluate(Runtime& runtime, const CallOptions& options) const;

  const Type& type() const { return expr_.type(); }
  /// Null unless it is a plain value.
  const Value* value() const;
  /// Null if it holds values.
  const Expr* closed() const { return inputs_.empty() ? &expr_ : nullptr; }

 private:
  struct Input {
    Variable variable;
    Value value;
  };

  /// `expr` may use the inputs of `parts`.
  Term(Expr expr, const std::vector<const Term*>& parts);

  Expr expr_;
  std::vector<Input> inputs_;
};

}  // namespace hansa::worker
