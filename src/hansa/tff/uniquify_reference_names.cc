#include "hansa/ir/verify.h"
#include "hansa/tff/rewriting.h"

namespace hansa {

Transformed uniquify_reference_names(const Expr& expr) {
  internal::NameMaker make_name(expr);
  // The names live in the variables of `expr`.
  std::unordered_set<std::string_view> used;
  for (const Variable& variable : free_variables(expr)) used.insert(variable.name());
  bool changed = false;
  const Expr renamed = internal::with_new_variables(expr, [&](const Variable& variable) {
    if (used.insert(variable.name()).second) return variable.name();
    changed = true;
    return make_name();
  });
  return {changed ? renamed : expr, changed};
}

}  // namespace hansa
