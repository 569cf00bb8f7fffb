// Internal. What the transformations share.
#pragma once

#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "hansa/tff/transformations.h"

namespace hansa::internal {

/// A block, or `result` alone if there are no locals.
Expr block_or_result(std::vector<Local> locals, Expr result);

/// `expr` under exactly `type`, which must be assignable from its own. Structs are given their
/// names; any other part that differs goes through a local, whose name `name` gives.
Expr with_type(const Expr& expr, const Type& type, const std::function<std::string()>& name);

/// A copy in which each binding has a new variable, named by `name` in the order of binding.
Expr with_new_variables(const Expr& expr, const std::function<std::string(const Variable&)>& name);

/// A copy whose bindings are named `_var1`, `_var2` and so on.
Expr with_numbered_variables(const Expr& expr);

/// Makes the names `_var1`, `_var2`, ..., less those that an expression uses.
class NameMaker {
 public:
  explicit NameMaker(const Expr& expr);
  /// Less only those of the variables given.
  explicit NameMaker(const std::vector<Variable>& variables);

  std::string operator()();

 private:
  void avoid(const Variable& variable);

  std::unordered_set<std::string> taken_;
  size_t made_ = 0;
};

/// `after`, or `before` unchanged if the two differ only in their bound variables' names.
Transformed compared_with(const Expr& before, const Expr& after);

/// The call-dominant form, with new, numbered variables even if it is in that form already.
Expr call_dominant_form(const Expr& expr);

/// Whether `expr` is a call of a map, at any placement or over a sequence, on a struct expression.
bool is_map_call(const Expr& expr);

}  // namespace hansa::internal
