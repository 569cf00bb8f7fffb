#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

/// Adds the free variables of what it gives to `used`.
Expr prune(const Expr& expr, std::unordered_set<const void*>& used) {
  if (expr.kind() == Expr::Kind::kReference) used.insert(expr.variable().id());
  if (expr.kind() != Expr::Kind::kBlock) {
    return map_children(expr, [&](const Expr& child) { return prune(child, used); });
  }
  Expr result = prune(expr.result(), used);
  bool changed = result.id() != expr.result().id() || expr.locals().empty();
  std::vector<Local> kept;
  for (auto local = expr.locals().rbegin(); local != expr.locals().rend(); ++local) {
    if (used.erase(local->variable.id()) == 0) {
      changed = true;
      continue;
    }
    kept.push_back({local->variable, prune(local->value, used)});
    changed |= kept.back().value.id() != local->value.id();
  }
  if (!changed) return expr;
  std::ranges::reverse(kept);
  return internal::block_or_result(std::move(kept), std::move(result));
}

}  // namespace

Transformed remove_unused_block_locals(const Expr& expr) {
  std::unordered_set<const void*> used;
  const Expr pruned = prune(expr, used);
  return {pruned, pruned.id() != expr.id()};
}

}  // namespace hansa
