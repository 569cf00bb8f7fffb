#include <deque>

#include "hansa/base/nesting.h"
#include "hansa/ir/environment.h"
#include "hansa/ir/verify.h"
#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

struct Partial;
using Environment = internal::Environment<Partial>;

/// A value as far as it is known without making a call.
struct Partial {
  /// A struct or a lambda of the original, or else a finished expression that makes no call.
  Expr expr;
  /// Of a struct.
  std::shared_ptr<const std::vector<Partial>> elements;
  /// Of a lambda.
  const Environment* environment = nullptr;
};

class Normalizer {
 public:
  explicit Normalizer(const Expr& expr) {
    Environment& outside = environments_.emplace_back();
    for (const Variable& variable : free_variables(expr)) {
      outside.bind(variable, {Expr::reference(variable)});
    }
  }

  Expr run(const Expr& expr) {
    return in_new_block([&] { return evaluate(expr, environments_.front()); });
  }

 private:
  NestingGuard enter() {
    if (++steps_ > 10 * limits::kOperations) {
      throw LimitError("with its calls inlined, the computation has more than {} parts",
                       10 * limits::kOperations);
    }
    return {depth_, "with its calls inlined, the computation", limits::kEvaluationDepth};
  }

  Expr in_new_block(const std::function<Partial()>& body) {
    std::vector<Local> outer = std::exchange(locals_, {});
    Expr result = finish(body());
    return internal::block_or_result(std::exchange(locals_, std::move(outer)), std::move(result));
  }

  Partial evaluate(const Expr& expr, const Environment& environment) {
    const NestingGuard guard = enter();
    switch (expr.kind()) {
      case Expr::Kind::kReference:
        return environment.at(expr.variable());
      case Expr::Kind::kSelection: {
        const Partial source = evaluate(expr.source(), environment);
        if (source.elements) return (*source.elements)[expr.index()];
        return {internal::reselect(expr, source.expr)};
      }
      case Expr::Kind::kStruct: {
        std::vector<Partial> elements;
        for (const Expr& element : expr.elements()) {
          elements.push_back(evaluate(element, environment));
        }
        return {expr, std::make_shared<const std::vector<Partial>>(std::move(elements))};
      }
      case Expr::Kind::kCall: {
        const Partial function = evaluate(expr.function(), environment);
        if (!expr.argument()) return call(function, std::nullopt);
        return call(function, evaluate(*expr.argument(), environment));
      }
      case Expr::Kind::kBlock: {
        Environment& scope = environments_.emplace_back(Environment{&environment});
        for (const Local& local : expr.locals()) {
          scope.bind(local.variable, evaluate(local.value, scope));
        }
        return evaluate(expr.result(), scope);
      }
      case Expr::Kind::kLambda:
        return {expr, nullptr, &environment};
      default:
        return {expr};
    }
  }

  Partial call(const Partial& function, const std::optional<Partial>& argument) {
    if (function.environment != nullptr) {
      const size_t before = environments_.size();
      Environment& scope = environments_.emplace_back(Environment{function.environment});
      if (argument) scope.bind(*function.expr.parameter(), *argument);
      Partial result = evaluate(function.expr.result(), scope);
      // Only a function can keep the call's environments alive.
      if (!function.expr.type().result().contains(Type::Kind::kFunction)) {
        environments_.resize(before);
      }
      return result;
    }
    if (++calls_ > limits::kOperations) {
      throw LimitError("with its calls inlined, the computation makes more than {} calls",
                       limits::kOperations);
    }
    const Expr made =
        Expr::call(function.expr, argument ? std::optional(finish(*argument)) : std::nullopt);
    locals_.push_back({Variable("", made.type()), made});
    return {Expr::reference(locals_.back().variable)};
  }

  Expr finish(const Partial& value) {
    const NestingGuard guard = enter();
    if (value.elements) {
      std::vector<NamedExpr> elements;
      for (const Field& field : value.expr.type().fields()) {
        elements.push_back({field.name, finish((*value.elements)[elements.size()])});
      }
      return Expr::structure(std::move(elements), value.expr.type().tag());
    }
    if (value.environment == nullptr) return value.expr;
    if (!value.expr.parameter()) {
      return Expr::lambda(std::nullopt, in_new_block([&] { return call(value, std::nullopt); }));
    }
    const Variable parameter("", value.expr.parameter()->type());
    const Partial argument{Expr::reference(parameter)};
    return Expr::lambda(parameter, in_new_block([&] { return call(value, argument); }));
  }

  /// Lambdas point into these.
  std::deque<Environment> environments_;
  /// Of the innermost lambda that is being made.
  std::vector<Local> locals_;
  int depth_ = 0;
  int64_t steps_ = 0;
  int64_t calls_ = 0;
};

}  // namespace

Expr internal::call_dominant_form(const Expr& expr) {
  const Expr flat = remove_unused_block_locals(Normalizer(expr).run(expr)).expr;
  // Named last, the variables are numbered in order and without gaps.
  return with_numbered_variables(with_type(flat, expr.type(), [] { return std::string(); }));
}

Transformed to_call_dominant(const Expr& expr) {
  return internal::compared_with(expr, internal::call_dominant_form(expr));
}

}  // namespace hansa
