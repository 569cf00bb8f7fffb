#include "hansa/language/traced.h"

#include "hansa/language/federated.h"
#include "hansa/language/trace_scope.h"
#include "hansa/local/trace.h"

namespace hansa {
namespace {

using internal::TraceScope;

const Type& struct_type(const Traced& value) {
  return value.type().is_federated() ? value.type().member() : value.type();
}

/// Applies `pick` to a struct, or to the member of a federated one.
Traced select_from(const Traced& value, const std::function<Expr(const Expr&)>& pick) {
  if (!value.type().is_federated()) return pick(value.expr());
  const Variable member("x", value.type().member());
  const Expr function = Expr::lambda(member, pick(Expr::reference(member)));
  const Intrinsic map = value.type().is_at(Placement::kServer) ? Intrinsic::kApply
                        : value.type().all_equal()             ? Intrinsic::kMapAllEqual
                                                               : Intrinsic::kMap;
  return TraceScope::bind(Expr::call(map, Expr::tuple({function, value.expr()})));
}

Expr element_of(const Expr& source, size_t index) {
  return source.kind() == Expr::Kind::kStruct ? source.elements()[index]
                                              : Expr::selection(source, index);
}

/// Zips a struct of placed values wherever `wanted` has one placed struct.
Traced fit_to(const Traced& value, const Type& wanted) {
  if (!value.type().is_struct() || wanted.is_assignable_from(value.type())) return value;
  if (wanted.is_federated() && value.type().contains(Type::Kind::kFederated))
    return federated_zip(value);
  if (!wanted.is_struct() || wanted.size() != value.size()) return value;
  std::vector<NamedExpr> elements;
  for (size_t index = 0; index < wanted.size(); ++index) {
    elements.push_back({value.type().fields()[index].name,
                        fit_to(element_of(value.expr(), index), wanted[index]).expr()});
  }
  return Expr::structure(std::move(elements), value.type().tag());
}

Expr constant_tensor(const Tensor& tensor) {
  const auto program = trace_graph_program(
      std::nullopt,
      [&](const GraphBuilder& graph, const Symbols&) { return graph.constant(tensor); });
  return TraceScope::bind(Expr::call(Expr::compiled(program)));
}

}  // namespace

Traced::Traced(const Value& constant) : Traced(to_value(constant)) {}

Traced::Traced(std::initializer_list<NamedTraced> fields) : Traced(structure(fields)) {}

Traced Traced::structure(const std::vector<NamedTraced>& fields) {
  std::vector<NamedExpr> elements;
  elements.reserve(fields.size());
  for (const NamedTraced& field : fields) elements.push_back({field.name, field.value.expr()});
  return Expr::structure(std::move(elements));
}

Traced Traced::tuple(const std::vector<Traced>& elements) {
  std::vector<NamedTraced> fields;
  fields.reserve(elements.size());
  for (const Traced& element : elements) fields.push_back({"", element});
  return structure(fields);
}

size_t Traced::size() const { return struct_type(*this).size(); }

Traced Traced::operator[](int64_t index) const {
  const auto count = static_cast<int64_t>(size());
  if (index < -count || index >= count)
    throw TypeError("{} has no element at index {}", type(), index);
  return select_from(*this, [&](const Expr& source) {
    return element_of(source, index < 0 ? index + count : index);
  });
}

Traced Traced::operator[](std::string_view name) const {
  const size_t index = struct_type(*this).index_of(name);
  return select_from(*this, [&](const Expr& source) {
    return source.kind() == Expr::Kind::kStruct ? source.elements()[index]
                                                : Expr::selection(source, name);
  });
}

Traced Traced::slice(std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step) const {
  if (step == 0) throw ValueError("a slice's step cannot be zero");
  const auto count = static_cast<int64_t>(size());
  step = std::clamp(step, -count - 1, count + 1);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + count;
  const auto resolve = [&](std::optional<int64_t> bound, int64_t otherwise) {
    return bound ? std::clamp(*bound < 0 ? *bound + count : *bound, lowest, highest) : otherwise;
  };
  const int64_t first = resolve(begin, step > 0 ? lowest : highest);
  const int64_t stop = resolve(end, step > 0 ? highest : lowest);
  return select_from(*this, [&](const Expr& source) {
    std::vector<NamedExpr> elements;
    for (int64_t index = first; step > 0 ? index < stop : index > stop; index += step) {
      elements.push_back({type().is_federated() ? source.type().fields()[index].name : "",
                          element_of(source, index)});
    }
    if (elements.empty()) throw ValueError("this slice of {} has no elements", type());
    return Expr::structure(std::move(elements));
  });
}

Traced Traced::call(const std::vector<Traced>& arguments) const {
  if (arguments.empty()) return TraceScope::bind(Expr::call(expr_));
  Traced argument = arguments.size() == 1 ? arguments[0] : tuple(arguments);
  if (type().is_function() && type().parameter()) argument = fit_to(argument, *type().parameter());
  return TraceScope::bind(Expr::call(expr_, argument.expr()));
}

Traced to_value(const Value& constant) {
  if (constant.kind() == Value::Kind::kTensor) return constant_tensor(constant.tensor());
  if (constant.kind() != Value::Kind::kStruct) {
    throw TypeError(
        "a constant holds only tensors and structs; pass sequences and clients' values as "
        "arguments");
  }
  std::vector<NamedTraced> fields;
  for (size_t index = 0; index < constant.size(); ++index)
    fields.push_back({constant.name(index), to_value(constant[index])});
  return Traced::structure(fields);
}

Traced operator+(const Traced& a, const Traced& b) {
  return TraceScope::bind(Expr::call(Intrinsic::kGenericPlus, Expr::tuple({a.expr(), b.expr()})));
}

}  // namespace hansa
