#include "hansa/ir/traversal.h"

namespace hansa {
namespace {

Expr with_children(const Expr& expr, std::vector<Expr> children) {
  switch (expr.kind()) {
    case Expr::Kind::kSelection:
      return internal::reselect(expr, std::move(children[0]));
    case Expr::Kind::kStruct: {
      std::vector<NamedExpr> elements;
      elements.reserve(children.size());
      for (const Field& field : expr.type().fields()) {
        elements.push_back({field.name, std::move(children[elements.size()])});
      }
      return Expr::structure(std::move(elements), expr.type().tag());
    }
    case Expr::Kind::kCall:
      return Expr::call(children[0], expr.argument() ? std::optional(children[1]) : std::nullopt);
    case Expr::Kind::kLambda:
      return Expr::lambda(expr.parameter(), std::move(children[0]));
    default: {
      std::vector<Local> locals;
      locals.reserve(children.size());
      for (const Local& local : expr.locals()) {
        locals.push_back({local.variable, std::move(children[locals.size()])});
      }
      return Expr::block(std::move(locals), std::move(children.back()));
    }
  }
}

}  // namespace

void for_each_child(const Expr& expr, const Visitor& visit) {
  switch (expr.kind()) {
    case Expr::Kind::kSelection:
      return visit(expr.source());
    case Expr::Kind::kStruct:
      for (const Expr& element : expr.elements()) visit(element);
      return;
    case Expr::Kind::kCall:
      visit(expr.function());
      if (expr.argument()) visit(*expr.argument());
      return;
    case Expr::Kind::kBlock:
      for (const Local& local : expr.locals()) visit(local.value);
      [[fallthrough]];
    case Expr::Kind::kLambda:
      return visit(expr.result());
    default:
      return;
  }
}

Expr map_children(const Expr& expr, const std::function<Expr(const Expr&)>& change) {
  std::vector<Expr> children;
  bool changed = false;
  for_each_child(expr, [&](const Expr& child) {
    changed |= children.emplace_back(change(child)).id() != child.id();
  });
  return changed ? with_children(expr, std::move(children)) : expr;
}

void visit_preorder(const Expr& expr, const Visitor& visit) {
  visit(expr);
  for_each_child(expr, [&](const Expr& child) { visit_preorder(child, visit); });
}

void visit_postorder(const Expr& expr, const Visitor& visit) {
  for_each_child(expr, [&](const Expr& child) { visit_postorder(child, visit); });
  visit(expr);
}

Transformed transform_preorder(const Expr& expr, const Rewrite& rewrite) {
  std::optional<Expr> result = rewrite(expr);
  if (!result) {
    result = map_children(
        expr, [&](const Expr& child) { return transform_preorder(child, rewrite).expr; });
  }
  return {*result, result->id() != expr.id()};
}

Transformed transform_postorder(const Expr& expr, const Rewrite& rewrite) {
  const Expr inner = map_children(
      expr, [&](const Expr& child) { return transform_postorder(child, rewrite).expr; });
  const Expr result = rewrite(inner).value_or(inner);
  return {result, result.id() != expr.id()};
}

Expr internal::reselect(const Expr& selection, Expr source) {
  const size_t index = selection.index();
  const std::string& name = selection.source().type().fields()[index].name;
  if (selection.selects_by_name() && index < source.type().size() &&
      source.type().fields()[index].name == name) {
    return Expr::selection(std::move(source), name);
  }
  return Expr::selection(std::move(source), index);
}

}  // namespace hansa
