#include <unordered_map>

#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

/// Both keep a long block from becoming a deep or a huge expression.
constexpr int kDeepestLevel = 100;
constexpr int kLargestCopy = 64;

/// Whether evaluating it makes a call. Evaluating a lambda makes none.
bool makes_call(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kCall) return true;
  if (expr.kind() == Expr::Kind::kLambda) return false;
  bool found = false;
  for_each_child(expr, [&](const Expr& child) { found = found || makes_call(child); });
  return found;
}

/// Takes its parts from `budget`, and stops when that is spent.
bool fits(const Expr& expr, int& budget) {
  if (--budget >= 0) for_each_child(expr, [&](const Expr& child) { fits(child, budget); });
  return budget >= 0;
}

/// It needs each binding to have a variable of its own.
class Inliner {
 public:
  Inliner(const InlineOptions& options, const Expr& original, const Expr& unique)
      : options_(options) {
    if (options.variable_names) choose(original, unique);
    count_uses(unique, 0, 0);
  }

  Expr rewrite(const Expr& expr) {
    if (expr.kind() == Expr::Kind::kReference) {
      const auto found = uses_.find(expr.variable().id());
      if (found == uses_.end() || !found->second.value) return expr;
      if (found->second.count == 1) return *found->second.value;
      return internal::with_new_variables(*found->second.value, &Variable::name);
    }
    if (expr.kind() != Expr::Kind::kBlock) {
      return map_children(expr, [&](const Expr& child) { return rewrite(child); });
    }
    std::vector<Local> kept;
    for (const Local& local : expr.locals()) {
      Uses& uses = uses_.at(local.variable.id());
      if (is_dropped(local.variable)) continue;
      Expr value = rewrite(local.value);
      if (is_chosen(local.variable) && may_inline(value, uses)) {
        uses.value = std::move(value);
      } else {
        kept.push_back({local.variable, std::move(value)});
      }
    }
    return internal::block_or_result(std::move(kept), rewrite(expr.result()));
  }

 private:
  struct Uses {
    /// The number of lambdas around the binding.
    int lambdas = 0;
    int64_t count = 0;
    int deepest = 0;
    bool inside_lambda = false;
    /// Set once it is inlined.
    std::optional<Expr> value;
  };

  /// The caller knows the locals by the names that they had before they were made unique.
  void choose(const Expr& original, const Expr& unique) {
    const auto locals_of = [](const Expr& expr) {
      std::vector<Variable> variables;
      visit_preorder(expr, [&](const Expr& part) {
        if (part.kind() != Expr::Kind::kBlock) return;
        for (const Local& local : part.locals()) variables.push_back(local.variable);
      });
      return variables;
    };
    const std::vector<Variable> before = locals_of(original);
    const std::vector<Variable> after = locals_of(unique);
    for (size_t index = 0; index < before.size(); ++index) {
      if (options_.variable_names->contains(before[index].name())) {
        chosen_.insert(after[index].id());
      }
    }
  }

  bool is_chosen(const Variable& variable) const {
    return !options_.variable_names || chosen_.contains(variable.id());
  }
  bool is_dropped(const Variable& variable) const {
    return is_chosen(variable) && uses_.at(variable.id()).count == 0;
  }

  void count_uses(const Expr& expr, int level, int lambdas) {
    if (expr.kind() == Expr::Kind::kReference) {
      const auto found = uses_.find(expr.variable().id());
      if (found == uses_.end()) return;
      Uses& uses = found->second;
      ++uses.count;
      uses.deepest = std::max(uses.deepest, level);
      uses.inside_lambda |= lambdas > uses.lambdas;
    } else if (expr.kind() == Expr::Kind::kBlock) {
      for (const Local& local : expr.locals()) uses_[local.variable.id()].lambdas = lambdas;
      count_uses(expr.result(), level + 1, lambdas);
      // Backwards, so that a use in a local that goes is not counted.
      for (auto local = expr.locals().rbegin(); local != expr.locals().rend(); ++local) {
        if (!is_dropped(local->variable)) count_uses(local->value, level + 1, lambdas);
      }
    } else {
      if (expr.kind() == Expr::Kind::kLambda) ++lambdas;
      for_each_child(expr, [&](const Expr& child) { count_uses(child, level + 1, lambdas); });
    }
  }

  bool may_inline(const Expr& value, const Uses& uses) const {
    if (value.depth() > 1 && uses.deepest + value.depth() > kDeepestLevel) return false;
    if (options_.duplicate_calls) return true;
    int budget = kLargestCopy;
    if (uses.count > 1 && !fits(value, budget)) return false;
    return (uses.count == 1 && !uses.inside_lambda) || !makes_call(value);
  }

  const InlineOptions& options_;
  std::unordered_set<const void*> chosen_;
  std::unordered_map<const void*, Uses> uses_;
};

}  // namespace

Transformed inline_block_locals(const Expr& expr, const InlineOptions& options) {
  // With unique names, no value moves under a binding that hides one of its variables in print.
  const Expr unique = uniquify_reference_names(expr).expr;
  const Expr inlined = Inliner(options, expr, unique).rewrite(unique);
  return internal::compared_with(
      expr, internal::with_type(inlined, expr.type(), internal::NameMaker(unique)));
}

}  // namespace hansa
