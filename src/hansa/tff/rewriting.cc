#include "hansa/tff/rewriting.h"

#include <unordered_map>

#include "hansa/ir/verify.h"

namespace hansa::internal {
namespace {

constexpr std::string_view kPrefix = "_var";

using Name = std::function<std::string()>;

Expr widen(const Expr& expr, const Type& type, const Name& name, std::vector<Local>& locals) {
  if (expr.type() == type) return expr;
  if (expr.kind() == Expr::Kind::kLambda && expr.type().parameter() == type.parameter()) {
    return Expr::lambda(expr.parameter(), with_type(expr.result(), type.result(), name));
  }
  if (expr.kind() == Expr::Kind::kStruct) {
    std::vector<NamedExpr> elements;
    for (const Field& field : type.fields()) {
      elements.push_back(
          {field.name, widen(expr.elements()[elements.size()], field.type, name, locals)});
    }
    return Expr::structure(std::move(elements), type.tag());
  }
  locals.push_back({Variable(name(), type), expr});
  return Expr::reference(locals.back().variable);
}

struct Renamer {
  const std::function<std::string(const Variable&)>& name;
  std::unordered_map<const void*, Variable> renamed;

  Variable bind(const Variable& old) {
    return renamed.insert_or_assign(old.id(), Variable(name(old), old.type())).first->second;
  }

  Expr copy(const Expr& expr) {
    if (expr.kind() == Expr::Kind::kReference) {
      const auto found = renamed.find(expr.variable().id());
      return found == renamed.end() ? expr : Expr::reference(found->second);
    }
    if (expr.kind() == Expr::Kind::kLambda && expr.parameter()) {
      const Variable parameter = bind(*expr.parameter());
      Expr result = copy(expr.result());
      renamed.erase(expr.parameter()->id());
      return Expr::lambda(parameter, std::move(result));
    }
    if (expr.kind() != Expr::Kind::kBlock) {
      return map_children(expr, [&](const Expr& child) { return copy(child); });
    }
    std::vector<Local> locals;
    locals.reserve(expr.locals().size());
    for (const Local& local : expr.locals()) {
      Expr value = copy(local.value);
      locals.push_back({bind(local.variable), std::move(value)});
    }
    Expr result = copy(expr.result());
    for (const Local& local : expr.locals()) renamed.erase(local.variable.id());
    return Expr::block(std::move(locals), std::move(result));
  }
};

struct Comparison {
  std::unordered_map<const void*, const void*> counterpart;

  bool bind(const Variable& a, const Variable& b) {
    counterpart[a.id()] = b.id();
    return a.type() == b.type();
  }

  bool same(const Expr& a, const Expr& b) {
    if (a.kind() != b.kind()) return false;
    switch (a.kind()) {
      case Expr::Kind::kReference: {
        const auto found = counterpart.find(a.variable().id());
        return b.variable().id() ==
               (found == counterpart.end() ? a.variable().id() : found->second);
      }
      case Expr::Kind::kSelection:
        return a.index() == b.index() && same(a.source(), b.source());
      case Expr::Kind::kStruct:
        return std::ranges::equal(a.type().fields(), b.type().fields(), {}, &Field::name,
                                  &Field::name) &&
               std::ranges::equal(a.elements(), b.elements(),
                                  [&](const Expr& x, const Expr& y) { return same(x, y); });
      case Expr::Kind::kCall:
        return same(a.function(), b.function()) &&
               (!a.argument() || same(*a.argument(), *b.argument()));
      case Expr::Kind::kLambda:
        return a.parameter().has_value() == b.parameter().has_value() &&
               (!a.parameter() || bind(*a.parameter(), *b.parameter())) &&
               same(a.result(), b.result());
      case Expr::Kind::kBlock:
        return std::ranges::equal(a.locals(), b.locals(),
                                  [&](const Local& x, const Local& y) {
                                    return same(x.value, y.value) && bind(x.variable, y.variable);
                                  }) &&
               same(a.result(), b.result());
      default:
        // No transformation makes a leaf again without a reason.
        return a.id() == b.id();
    }
  }
};

}  // namespace

Expr block_or_result(std::vector<Local> locals, Expr result) {
  return locals.empty() ? result : Expr::block(std::move(locals), std::move(result));
}

Expr with_type(const Expr& expr, const Type& type, const Name& name) {
  if (expr.type() == type) return expr;
  const bool is_block = expr.kind() == Expr::Kind::kBlock;
  std::vector<Local> locals = is_block ? expr.locals() : std::vector<Local>();
  Expr result = widen(is_block ? expr.result() : expr, type, name, locals);
  return block_or_result(std::move(locals), std::move(result));
}

Expr with_new_variables(const Expr& expr, const std::function<std::string(const Variable&)>& name) {
  return Renamer{name}.copy(expr);
}

Expr with_numbered_variables(const Expr& expr) {
  NameMaker make_name(free_variables(expr));
  return with_new_variables(expr, [&](const Variable&) { return make_name(); });
}

NameMaker::NameMaker(const Expr& expr) {
  visit_preorder(expr, [&](const Expr& part) {
    if (part.kind() == Expr::Kind::kReference) avoid(part.variable());
    if (part.kind() == Expr::Kind::kLambda && part.parameter()) avoid(*part.parameter());
    if (part.kind() != Expr::Kind::kBlock) return;
    for (const Local& local : part.locals()) avoid(local.variable);
  });
}

NameMaker::NameMaker(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) avoid(variable);
}

void NameMaker::avoid(const Variable& variable) {
  if (variable.name().starts_with(kPrefix)) taken_.insert(variable.name());
}

std::string NameMaker::operator()() {
  while (true) {
    std::string name = fmt::format("{}{}", kPrefix, ++made_);
    if (!taken_.contains(name)) return name;
  }
}

Transformed compared_with(const Expr& before, const Expr& after) {
  return Comparison().same(before, after) ? Transformed{before, false} : Transformed{after, true};
}

bool is_map_call(const Expr& expr) {
  if (expr.kind() != Expr::Kind::kCall || expr.function().kind() != Expr::Kind::kIntrinsic ||
      expr.argument()->kind() != Expr::Kind::kStruct) {
    return false;
  }
  const Intrinsic intrinsic = expr.function().which_intrinsic();
  return intrinsic == Intrinsic::kMap || intrinsic == Intrinsic::kMapAllEqual ||
         intrinsic == Intrinsic::kApply || intrinsic == Intrinsic::kSequenceMap;
}

}  // namespace hansa::internal
