#include "hansa/runtime/plain_evaluator.h"

#include <deque>

#include "hansa/base/nesting.h"
#include "hansa/base/random.h"
#include "hansa/ir/environment.h"
#include "hansa/ir/verify.h"
#include "hansa/local/arithmetic.h"
#include "hansa/local/xla_program.h"
#include "hansa/runtime/plain_value.h"
#include "hansa/tensor/random_dataset.h"

namespace hansa {
namespace {

using internal::Keys;
using internal::Plain;
using Environment = internal::Environment<Plain>;

class Evaluator {
 public:
  Evaluator(internal::Arguments& arguments, uint64_t call_key)
      : context_{.arguments = arguments, .call_key = call_key},
        server_leaves_(arguments.server_leaves()) {
    internal::key_datasets(arguments.server_leaves(), call_key);
  }

  Value run(const Expr& computation) {
    const Plain argument = take_argument(computation.type().parameter().value_or(Type()));
    Activation top{nullptr, {context_.call_key, 0}};
    const Plain function = evaluate(computation, top);
    return to_result(function.function(argument, top.next_call()), computation.type().result());
  }

 private:
  struct Activation {
    const Environment* environment;
    Keys keys;
    uint64_t calls = 0;

    Keys next_call() { return {keys.party, derive_key(keys.site, calls++)}; }
  };

  Plain evaluate(const Expr& expr, Activation& activation) {
    const NestingGuard guard(depth_, "with its calls inlined, the computation",
                             limits::kEvaluationDepth);
    switch (expr.kind()) {
      case Expr::Kind::kReference:
        return activation.environment->at(expr.variable());
      case Expr::Kind::kSelection:
        return evaluate(expr.source(), activation)[expr.index()];
      case Expr::Kind::kStruct: {
        std::vector<Plain> elements;
        for (const Expr& element : expr.elements())
          elements.push_back(evaluate(element, activation));
        return Plain::list(Plain::Kind::kStruct, std::move(elements));
      }
      case Expr::Kind::kCall: {
        const Plain function = evaluate(expr.function(), activation);
        const Plain argument = expr.argument() ? evaluate(*expr.argument(), activation) : Plain();
        return function.function(argument, activation.next_call());
      }
      case Expr::Kind::kBlock: {
        Environment& scope = environments_.emplace_back(Environment{activation.environment});
        activation.environment = &scope;
        for (const Local& local : expr.locals())
          scope.bind(local.variable, evaluate(local.value, activation));
        Plain result = evaluate(expr.result(), activation);
        activation.environment = scope.parent;
        return result;
      }
      case Expr::Kind::kLiteral:
        return {Plain::Kind::kLeaf, expr.value()};
      case Expr::Kind::kData:
        throw TypeError("the computation holds the data '{}', which nothing provides", expr);
      case Expr::Kind::kPlacement:
        return {};
      default:
        if (!expr.type().is_function()) return zero(expr.type());
        return {.kind = Plain::Kind::kFunction,
                .function = function_of(expr, activation.environment)};
    }
  }

  Plain zero(const Type& type) const {
    const auto program = internal::neutral_program(Type::tuple(type.leaves()), Intrinsic::kSum);
    return Plain::from_leaves(context_.load(*program)({}, {}).leaves(), type);
  }

  Plain::Function function_of(const Expr& expr, const Environment* environment) {
    if (expr.kind() == Expr::Kind::kCompiled) {
      Plain::Function& loaded = loaded_[expr.program().get()];
      if (!loaded) loaded = context_.load(*runnable_program_of(expr));
      return loaded;
    }
    return [this, &expr, environment](const Plain& argument, Keys keys) {
      if (expr.kind() == Expr::Kind::kIntrinsic)
        return apply_plainly(context_, expr.which_intrinsic(), expr.type(), argument, keys);
      Environment& scope = environments_.emplace_back(Environment{environment});
      if (expr.parameter()) scope.bind(*expr.parameter(), argument);
      Activation activation{&scope, keys};
      return evaluate(expr.result(), activation);
    };
  }

  Plain take_argument(const Type& type) {
    std::vector<Plain> items;
    if (type.is_struct()) {
      for (const Field& field : type.fields()) items.push_back(take_argument(field.type));
      return Plain::list(Plain::Kind::kStruct, std::move(items));
    }
    if (!is_per_client(type)) {
      const auto leaves = server_leaves_.first(type.leaf_count());
      server_leaves_ = server_leaves_.subspan(leaves.size());
      return Plain::from_leaves(leaves, type);
    }
    for (const std::string& id : context_.arguments.client_ids()) {
      std::vector<Tensor> leaves;
      with_context([&] { return internal::describe_client(id); },
                   [&] { context_.arguments.load(client_inputs_, items.size(), leaves); });
      internal::key_datasets(leaves, derive_key(context_.call_key, id), client_inputs_);
      items.push_back(Plain::from_leaves(leaves, type));
    }
    ++client_inputs_;
    return Plain::list(Plain::Kind::kClients, std::move(items));
  }

  Value to_result(const Plain& value, const Type& type) const {
    if (type.is_local()) return unflatten(value.leaves(), type);
    if (type.is_struct()) {
      std::vector<std::pair<std::string, Value>> fields;
      for (const Field& field : type.fields())
        fields.emplace_back(field.name, to_result(value[fields.size()], field.type));
      return Value::structure(std::move(fields));
    }
    if (!is_per_client(type)) return to_result(value, type.member());
    const std::vector<std::string>& ids = context_.arguments.client_ids();
    std::vector<Value> members;
    for (size_t position = 0; position < ids.size(); ++position)
      members.push_back(to_result(value.at_client(position), type.member()));
    return Value::clients(std::move(members), ids);
  }

  internal::PlainContext context_;
  std::span<const Tensor> server_leaves_;
  size_t client_inputs_ = 0;
  std::deque<Environment> environments_;
  std::unordered_map<const LocalProgram*, Plain::Function> loaded_;
  int depth_ = 0;
};

}  // namespace

Value evaluate_plainly(const Computation& computation, const std::optional<Value>& argument,
                       const CallOptions& options, uint64_t seed) {
  verify_closed(computation.expr());
  check_runnable(computation.type());
  internal::Arguments arguments(computation.type().parameter(), argument, options.clients);
  return Evaluator(arguments, derive_key(seed, options.call_number.value_or(0)))
      .run(computation.expr());
}

}  // namespace hansa
