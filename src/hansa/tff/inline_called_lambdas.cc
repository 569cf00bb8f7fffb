#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

std::optional<Expr> call_as_block(const Expr& call) {
  if (call.kind() != Expr::Kind::kCall) return std::nullopt;
  const Expr* function = &call.function();
  while (function->kind() == Expr::Kind::kBlock) function = &function->result();
  if (function->kind() != Expr::Kind::kLambda) return std::nullopt;
  std::vector<Local> locals;
  for (const Expr* outer = &call.function(); outer != function; outer = &outer->result()) {
    locals.insert(locals.end(), outer->locals().begin(), outer->locals().end());
  }
  if (call.argument()) locals.push_back({*function->parameter(), *call.argument()});
  return internal::block_or_result(std::move(locals), function->result());
}

}  // namespace

Transformed replace_called_lambda_with_block(const Expr& expr) {
  // The argument moves into the scope of the function's locals, so they must differ from its own.
  const Transformed result =
      transform_postorder(uniquify_reference_names(expr).expr, call_as_block);
  return result.changed ? result : Transformed{expr, false};
}

}  // namespace hansa
