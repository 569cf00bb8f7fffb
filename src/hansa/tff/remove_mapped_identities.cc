#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

bool is_identity(const Expr& function) {
  return function.kind() == Expr::Kind::kLambda &&
         function.result().kind() == Expr::Kind::kReference &&
         function.result().variable() == function.parameter();
}

}  // namespace

Transformed remove_mapped_or_applied_identity(const Expr& expr) {
  internal::NameMaker make_name(expr);
  return transform_postorder(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (!internal::is_map_call(part)) return std::nullopt;
    const Expr& value = part.argument()->elements()[1];
    // A map may be declared to give its result other names, and is then no identity.
    if (!is_identity(part.argument()->elements()[0]) ||
        !part.type().is_assignable_from(value.type())) {
      return std::nullopt;
    }
    return internal::with_type(value, part.type(), std::ref(make_name));
  });
}

}  // namespace hansa
