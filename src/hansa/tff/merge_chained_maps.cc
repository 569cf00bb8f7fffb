#include <unordered_map>

#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

using UseCounts = std::unordered_map<const void*, int64_t>;

const Expr& function_of(const Expr& map) { return map.argument()->elements()[0]; }
const Expr& input_of(const Expr& map) { return map.argument()->elements()[1]; }

bool can_follow(const Expr& first, const Expr& second) {
  return first.function().which_intrinsic() == second.function().which_intrinsic() &&
         function_of(second).type().parameter()->is_assignable_from(
             function_of(first).type().result());
}

/// One map that does what the maps do, each on the result of the one before.
Expr merged(const std::vector<Expr>& maps) {
  const Type& input = (*maps[0].function().type().parameter())[1];
  const Variable parameter("x", input.is_sequence() ? input.element() : input.member());
  Expr result = Expr::reference(parameter);
  std::vector<Local> calls;
  for (const Expr& map : maps) {
    const Expr call = Expr::call(function_of(map), result);
    calls.push_back({Variable("y", call.type()), call});
    result = Expr::reference(calls.back().variable);
  }
  const Expr function = Expr::lambda(parameter, Expr::block(std::move(calls), result));
  const Type type = Type::function(Type::tuple({function.type(), input}), maps.back().type());
  return Expr::call(Expr::intrinsic(maps[0].function().which_intrinsic(), type),
                    Expr::tuple({function, input_of(maps[0])}));
}

std::optional<Expr> merge_in_block(const Expr& block, const UseCounts& uses) {
  if (block.kind() != Expr::Kind::kBlock) return std::nullopt;
  // Each chain is under the variable of its last map; the entries of the others are left empty.
  std::unordered_map<const void*, std::vector<Expr>> chains;
  bool changed = false;
  for (const Local& local : block.locals()) {
    if (!internal::is_map_call(local.value)) continue;
    std::vector<Expr> chain;
    if (const Expr& input = input_of(local.value); input.kind() == Expr::Kind::kReference) {
      const auto before = chains.find(input.variable().id());
      if (before != chains.end() && uses.at(before->first) == 1 &&
          can_follow(before->second.back(), local.value)) {
        chain.swap(before->second);
        changed = true;
      }
    }
    chain.push_back(local.value);
    chains.emplace(local.variable.id(), std::move(chain));
  }
  if (!changed) return std::nullopt;
  std::vector<Local> locals;
  for (const Local& local : block.locals()) {
    const auto chain = chains.find(local.variable.id());
    if (chain == chains.end() || chain->second.size() == 1) {
      locals.push_back(local);
    } else if (!chain->second.empty()) {
      locals.push_back({local.variable, merged(chain->second)});
    }
  }
  return Expr::block(std::move(locals), block.result());
}

}  // namespace

Transformed merge_chained_federated_maps_or_applys(const Expr& expr) {
  // Joining two functions can bring together maps over sequences inside them, so it goes round
  // again, at most once for each level of nesting.
  for (Expr form = internal::call_dominant_form(expr);;) {
    UseCounts uses;
    visit_preorder(form, [&](const Expr& part) {
      if (part.kind() == Expr::Kind::kReference) ++uses[part.variable().id()];
    });
    const Transformed joined =
        transform_postorder(form, [&](const Expr& part) { return merge_in_block(part, uses); });
    if (!joined.changed) return internal::compared_with(expr, form);
    form = internal::call_dominant_form(joined.expr);
  }
}

}  // namespace hansa
