#include "hansa/tff/transformations.h"

namespace hansa {

Transformed replace_compiled_computations_names_with_unique_names(const Expr& expr) {
  size_t count = 0;
  return transform_postorder(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (part.kind() != Expr::Kind::kCompiled) return std::nullopt;
    return Expr::compiled(part.program(), std::to_string(++count));
  });
}

}  // namespace hansa
