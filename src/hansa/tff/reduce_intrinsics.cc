#include <map>

#include "hansa/compiler/folds.h"
#include "hansa/local/arithmetic.h"
#include "hansa/tff/transformations.h"

namespace hansa {
namespace {

using enum Intrinsic;

// Each function below gives exactly the type `result`, which is what the intrinsic was declared to
// give, and may be wider than what its rule gives.

Expr call_as(Intrinsic intrinsic, const Expr& argument, const Type& result) {
  return Expr::call(Expr::intrinsic(intrinsic, Type::function(argument.type(), result)), argument);
}

Expr compiled_as(const GraphProgramPtr& program, const Type& result) {
  return Expr::compiled(internal::with_result_type(*program, result));
}

Expr for_each_field(const Type& result, const std::function<Expr(size_t index)>& make) {
  std::vector<NamedExpr> elements;
  for (const Field& field : result.fields())
    elements.push_back({field.name, make(elements.size())});
  return Expr::structure(std::move(elements), result.tag());
}

Expr zero(const Type& result) {
  if (result.is_local()) {
    return Expr::call(compiled_as(internal::neutral_program(result, kSum), result));
  }
  if (result.is_struct()) {
    return for_each_field(result, [&](size_t index) { return zero(result[index]); });
  }
  return call_as(result.is_at(Placement::kServer) ? kValueAtServer : kValueAtClients,
                 zero(result.member()), result);
}

/// A zip at the clients forgets that its values were all equal.
bool is_beyond_zip(const Type& result) {
  return result.is_at(Placement::kClients) && result.all_equal();
}

Expr arithmetic(Intrinsic intrinsic, const Expr& a, const Expr& b, const Type& result) {
  const Expr pair = Expr::tuple({a, b});
  const Type& type = a.type().is_assignable_from(b.type()) ? a.type() : b.type();
  const auto combine = [&](const Type& operand, const Type& gives) {
    return compiled_as(internal::combine_program(operand, intrinsic), gives);
  };
  if (result.is_local()) return Expr::call(combine(type, result), pair);
  if (result.is_struct()) {
    return for_each_field(result, [&](size_t index) {
      return arithmetic(intrinsic, Expr::selection(a, index), Expr::selection(b, index),
                        result[index]);
    });
  }
  if (is_beyond_zip(result)) return call_as(intrinsic, pair, result);
  const bool at_server = result.is_at(Placement::kServer);
  return call_as(at_server ? kApply : kMap,
                 Expr::tuple({combine(type.member(), result.member()),
                              Expr::call(at_server ? kZipAtServer : kZipAtClients, pair)}),
                 result);
}

Expr first_state(const internal::Fold& fold, const Expr& bound) {
  return Expr::tuple(
      {Expr::call(Expr::compiled(fold.start)), Expr::literal(Tensor::scalar<int64_t>(0)), bound});
}

Expr aggregate(Intrinsic intrinsic, const Expr& values, const Expr& bound, const Type& result) {
  const internal::Fold fold =
      internal::make_fold(intrinsic, values.type().member(), bound.type(), result.member());
  return call_as(kAggregate,
                 Expr::tuple({values, first_state(fold, bound), Expr::compiled(fold.accumulate),
                              Expr::compiled(fold.merge), Expr::compiled(fold.report)}),
                 result);
}

Expr sequence_sum(const Expr& sequence, const Type& result) {
  const internal::Fold fold =
      internal::make_fold(kSequenceSum, sequence.type().element(), Type(), result);
  const Expr operands =
      Expr::tuple({sequence, first_state(fold, Expr::tuple({})), Expr::compiled(fold.accumulate)});
  return Expr::call(Expr::compiled(fold.report), Expr::call(kSequenceReduce, operands));
}

Expr as_lambda(const Type& type, const std::function<Expr(const Expr& argument)>& body) {
  const Variable parameter("arg", *type.parameter());
  return Expr::lambda(parameter, body(Expr::reference(parameter)));
}

std::optional<Expr> plain_body(Intrinsic intrinsic, const Type& type) {
  switch (intrinsic) {
    case kSum:
    case kMean:
    case kMin:
    case kMax:
    case kWeightedMean:
      return as_lambda(type, [&](const Expr& arg) {
        return aggregate(intrinsic,
                         intrinsic == kWeightedMean ? Expr::call(kZipAtClients, arg) : arg,
                         Expr::tuple({}), type.result());
      });
    case kSequenceSum:
      return as_lambda(type, [&](const Expr& arg) { return sequence_sum(arg, type.result()); });
    case kGenericPlus:
    case kGenericMultiply:
    case kGenericDivide:
      if (is_beyond_zip(type.result())) return std::nullopt;
      return as_lambda(type, [&](const Expr& arg) {
        return arithmetic(intrinsic, Expr::selection(arg, 0), Expr::selection(arg, 1),
                          type.result());
      });
    case kGenericZero:
      return zero(type);
    default:
      return std::nullopt;
  }
}

std::optional<Expr> insecure_body(Intrinsic intrinsic, const Type& type) {
  if (intrinsic == kSecureSelect) return Expr::intrinsic(kSelect, type);
  if (intrinsic != kSecureSum && intrinsic != kSecureSumBitwidth &&
      intrinsic != kSecureModularSum) {
    return std::nullopt;
  }
  return as_lambda(type, [&](const Expr& arg) {
    return aggregate(intrinsic, Expr::selection(arg, 0), Expr::selection(arg, 1), type.result());
  });
}

Transformed replace_with(const Expr& expr, std::optional<Expr> (*body)(Intrinsic, const Type&)) {
  // Equal instances share their graphs, which are then planned once.
  std::map<std::pair<Intrinsic, std::string>, std::optional<Expr>> bodies;
  return transform_postorder(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (part.kind() != Expr::Kind::kIntrinsic) return std::nullopt;
    const Intrinsic intrinsic = part.which_intrinsic();
    std::optional<Expr>& known = bodies[{intrinsic, to_string(part.type())}];
    // Two types can print alike, if their names hold punctuation.
    if (!known || known->type() != part.type()) known = body(intrinsic, part.type());
    return known;
  });
}

}  // namespace

Transformed replace_intrinsics_with_bodies(const Expr& expr) {
  return replace_with(expr, plain_body);
}

Transformed replace_secure_intrinsics_with_insecure_bodies(const Expr& expr) {
  return replace_with(expr, insecure_body);
}

}  // namespace hansa
