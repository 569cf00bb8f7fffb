#include <deque>

#include "hansa/base/nesting.h"
#include "hansa/base/random.h"
#include "hansa/compiler/lower_intrinsic.h"
#include "hansa/ir/environment.h"
#include "hansa/ir/verify.h"
#include "hansa/local/xla_program.h"

namespace hansa::compiler {
namespace {

struct Known;
using Environment = internal::Environment<Known>;

/// A value as the compiler sees it. A placed value is its member, and which function a value is,
/// is always known, since the language has no branches.
struct Known {
  ValueId leaf = -1;
  std::shared_ptr<const std::vector<Known>> elements;
  /// A lambda with its environment, an intrinsic or a compiled computation.
  const Expr* function = nullptr;
  const Environment* environment = nullptr;

  static Known of(std::vector<Known> elements) {
    return {.elements = std::make_shared<const std::vector<Known>>(std::move(elements))};
  }

  void append_leaves(ValueIds& ids) const {
    if (leaf >= 0) ids.push_back(leaf);
    if (!elements) return;
    for (const Known& element : *elements) element.append_leaves(ids);
  }
  ValueIds leaves() const {
    ValueIds ids;
    append_leaves(ids);
    return ids;
  }
};

Known take_nested(std::span<const ValueId>& ids, const Type& type) {
  if (type.is_federated()) return take_nested(ids, type.member());
  if (!type.is_struct()) {
    const ValueId id = ids.front();
    ids = ids.subspan(1);
    return {id};
  }
  std::vector<Known> elements;
  for (const Field& field : type.fields()) elements.push_back(take_nested(ids, field.type));
  return Known::of(std::move(elements));
}

Known nest(std::span<const ValueId> ids, const Type& type) {
  if (type.contains(Type::Kind::kAbstract))
    throw TypeError("a value of the abstract type {} cannot be computed", type);
  HANSA_CHECK(ids.size() == type.leaf_count());
  return take_nested(ids, type);
}

class Flattener {
 public:
  FlatProgram run(const Expr& computation) && {
    const Type& type = program_.header.type = computation.type();
    check_runnable(type);
    std::optional<Known> argument;
    if (type.parameter()) argument = declare(*type.parameter());
    Activation top{nullptr, 0};
    program_.header.results = apply(evaluate(computation, top), argument, top.next_site()).leaves();
    return std::move(program_);
  }

 private:
  /// One run of a lambda's body. A call's site is its path in the tree of calls.
  struct Activation {
    const Environment* environment;
    uint64_t site;
    uint64_t calls = 0;

    uint64_t next_site() { return derive_key(site, calls++); }
  };

  Known declare(const Type& type) {
    if (type.is_struct()) {
      std::vector<Known> elements;
      for (const Field& field : type.fields()) elements.push_back(declare(field.type));
      return Known::of(std::move(elements));
    }
    if (!is_per_client(type)) {
      const ValueIds ids = emitter_.make_values(type);
      std::ranges::copy(ids, std::back_inserter(program_.header.parameters));
      return nest(ids, type);
    }
    const Operation load{.kind = Operation::Kind::kLoad,
                         .index = program_.header.client_inputs.size()};
    program_.header.client_inputs.push_back(type.member());
    return nest(emitter_.at(Placement::kClients, [&] { return emitter_.emit(load, type); }), type);
  }

  Known evaluate(const Expr& expr, Activation& activation) {
    if (++steps_ > 10 * limits::kOperations) {
      throw LimitError("with its calls inlined, the computation has more than {} parts",
                       10 * limits::kOperations);
    }
    const NestingGuard guard(depth_, "with its calls inlined, the computation",
                             limits::kEvaluationDepth);
    switch (expr.kind()) {
      case Expr::Kind::kReference:
        return activation.environment->at(expr.variable());
      case Expr::Kind::kSelection:
        return (*evaluate(expr.source(), activation).elements)[expr.index()];
      case Expr::Kind::kStruct: {
        std::vector<Known> elements;
        for (const Expr& element : expr.elements())
          elements.push_back(evaluate(element, activation));
        return Known::of(std::move(elements));
      }
      case Expr::Kind::kCall: {
        const Known function = evaluate(expr.function(), activation);
        std::optional<Known> argument;
        if (expr.argument()) argument = evaluate(*expr.argument(), activation);
        return apply(function, argument, activation.next_site());
      }
      case Expr::Kind::kBlock:
        return evaluate_block(expr, activation);
      case Expr::Kind::kLiteral:
        return {
            emitter_.emit(Operation{.kind = Operation::Kind::kConstant, .constant = expr.value()},
                          expr.type())[0]};
      case Expr::Kind::kData:
        throw TypeError(
            "the computation holds the data '{}', which nothing provides; pass it as an argument",
            expr);
      case Expr::Kind::kPlacement:
        return {};
      default:
        if (!expr.type().is_function()) return nest(lower_zero(emitter_, expr.type()), expr.type());
        return {.function = &expr, .environment = activation.environment};
    }
  }

  Known evaluate_block(const Expr& block, Activation& activation) {
    Environment& scope = environments_.emplace_back(Environment{activation.environment});
    const Environment* outer = std::exchange(activation.environment, &scope);
    for (const Local& local : block.locals())
      scope.bind(local.variable, evaluate(local.value, activation));
    Known result = evaluate(block.result(), activation);
    activation.environment = outer;
    return result;
  }

  Known apply(const Known& function, const std::optional<Known>& argument, uint64_t site) {
    const Expr& expr = *function.function;
    if (expr.kind() == Expr::Kind::kIntrinsic)
      return nest(apply_intrinsic(expr, *argument, site), expr.type().result());
    if (expr.kind() == Expr::Kind::kCompiled) {
      return nest(emitter_.call(runnable_program_of(expr),
                                argument ? argument->leaves() : ValueIds(), site),
                  expr.type().result());
    }
    const size_t before = environments_.size();
    Environment& scope = environments_.emplace_back(Environment{function.environment});
    if (expr.parameter()) scope.bind(*expr.parameter(), *argument);
    Activation activation{&scope, site};
    Known result = evaluate(expr.result(), activation);
    // Only a function can keep the call's environments alive.
    if (!expr.type().result().contains(Type::Kind::kFunction)) environments_.resize(before);
    return result;
  }

  ValueIds apply_intrinsic(const Expr& intrinsic, const Known& argument, uint64_t site) {
    const std::vector<Known> alone = {argument};
    std::vector<Operand> operands;
    for (const Known& element :
         intrinsic.type().parameter()->is_struct() ? *argument.elements : alone) {
      operands.push_back(
          {element.leaves(), [&](const ValueIds& leaves, uint64_t inner_site) {
             const std::optional<Type>& parameter = element.function->type().parameter();
             return apply(element,
                          parameter ? std::optional(nest(leaves, *parameter)) : std::nullopt,
                          inner_site)
                 .leaves();
           }});
    }
    const size_t before = program_.code.size();
    ValueIds results =
        lower_intrinsic(emitter_, intrinsic.which_intrinsic(), intrinsic.type(), operands, site);
    for (auto& item : std::span(program_.code).subspan(before)) {
      if (auto* aggregation = std::get_if<Aggregation>(&item))
        aggregation->origin = intrinsic.origin();
    }
    return results;
  }

  FlatProgram program_;
  Emitter emitter_{program_};
  /// Closures point into these.
  std::deque<Environment> environments_;
  int depth_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

FlatProgram flatten_computation(const Expr& computation) { return Flattener().run(computation); }

}  // namespace hansa::compiler
