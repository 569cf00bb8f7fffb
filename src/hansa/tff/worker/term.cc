#include "hansa/tff/worker/term.h"

#include <unordered_set>

#include "hansa/ir/verify.h"

namespace hansa::worker {

bool is_data(const Type& type) {
  using enum Type::Kind;
  return !type.contains(kFunction) && !type.contains(kPlacement) && !type.contains(kAbstract);
}

namespace {

/// Whether a value of type `from` is laid out as one of type `to`, to which it is assignable.
bool has_layout_of(const Type& from, const Type& to) {
  if (!from.is_struct()) return is_per_client(from) == is_per_client(to);
  return std::ranges::equal(from.fields(), to.fields(), has_layout_of, &Field::type, &Field::type);
}

}  // namespace

Term::Term(Value value, Type type) : expr_(Expr::reference(Variable("value", std::move(type)))) {
  inputs_.push_back({expr_.variable(), std::move(value)});
}

Term::Term(Expr expr, const std::vector<const Term*>& parts) : expr_(std::move(expr)) {
  std::unordered_set<const void*> seen;
  for (const Term* part : parts) {
    for (const Input& input : part->inputs_) {
      if (seen.insert(input.variable.id()).second) inputs_.push_back(input);
    }
  }
}

const Value* Term::value() const {
  return expr_.kind() == Expr::Kind::kReference ? &inputs_.front().value : nullptr;
}

Term Term::structure(const std::vector<std::pair<std::string, Term>>& elements) {
  std::vector<NamedExpr> exprs;
  std::vector<const Term*> parts;
  std::vector<std::pair<std::string, Value>> values;
  for (const auto& [name, element] : elements) {
    exprs.push_back({name, element.expr_});
    parts.push_back(&element);
    if (const Value* value = element.value()) values.emplace_back(name, *value);
  }
  Expr whole = Expr::structure(std::move(exprs));
  if (values.size() == elements.size()) return {Value::structure(std::move(values)), whole.type()};
  return {std::move(whole), parts};
}

Term Term::select(size_t index) const {
  const Type& selected = type()[index];
  if (const Value* whole = value()) return {(*whole)[index], selected};
  if (expr_.kind() != Expr::Kind::kStruct) return {Expr::selection(expr_, index), {this}};
  // An element keeps only its own values alive.
  Term element(expr_.elements()[index]);
  std::unordered_set<const void*> used;
  for (const Variable& variable : free_variables(element.expr_)) used.insert(variable.id());
  for (const Input& input : inputs_) {
    if (used.contains(input.variable.id())) element.inputs_.push_back(input);
  }
  return element;
}

Term Term::call(const std::optional<Term>& argument) const {
  if (!argument) return {Expr::call(expr_), {this}};
  return {Expr::call(expr_, argument->expr_), {this, &*argument}};
}

Term Term::evaluate(Runtime& runtime, const CallOptions& options) const {
  if (value() != nullptr || !is_data(type())) return *this;

  // A closed function of plain values runs as it is, so the runtime knows it from earlier calls.
  if (expr_.kind() == Expr::Kind::kCall) {
    const Expr& function = expr_.function();
    const std::optional<Expr>& argument = expr_.argument();
    if (!argument && inputs_.empty()) {
      return {runtime.run(Computation(function), std::nullopt, options), type()};
    }
    if (argument && argument->kind() == Expr::Kind::kReference &&
        has_layout_of(argument->type(), *function.type().parameter()) &&
        free_variables(function).empty()) {
      return {runtime.run(Computation(function), inputs_.front().value, options), type()};
    }
  }

  std::vector<Type> types;
  std::vector<Value> values;
  for (const Input& input : inputs_) {
    types.push_back(input.variable.type());
    values.push_back(input.value);
  }
  const Variable all("inputs", Type::tuple(types));
  std::vector<Local> locals;
  for (const Input& input : inputs_) {
    locals.push_back({input.variable, Expr::selection(Expr::reference(all), locals.size())});
  }
  const Computation whole(Expr::lambda(all, Expr::block(std::move(locals), expr_)));
  return {runtime.run(whole, Value::tuple(std::move(values)), options), type()};
}

}  // namespace hansa::worker
