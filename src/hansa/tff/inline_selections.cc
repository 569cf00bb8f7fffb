#include "hansa/tff/transformations.h"

namespace hansa {

Transformed replace_selection_from_tuple_with_element(const Expr& expr) {
  return transform_postorder(expr, [](const Expr& part) -> std::optional<Expr> {
    if (part.kind() != Expr::Kind::kSelection || part.source().kind() != Expr::Kind::kStruct) {
      return std::nullopt;
    }
    return part.source().elements()[part.index()];
  });
}

}  // namespace hansa
