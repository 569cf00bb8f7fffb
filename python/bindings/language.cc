// Expressions, and the operators of the federated language.
#include "bindings/common.h"
#include "hansa/formats/sequence_graph.h"
#include "hansa/ir/verify.h"
#include "hansa/language/federated.h"

namespace hansa::python {
namespace {

Expr make_struct(const std::vector<std::pair<std::string, Expr>>& pairs, uint32_t tag) {
  std::vector<NamedExpr> elements;
  for (const auto& [name, value] : pairs) elements.push_back({name, value});
  return Expr::structure(std::move(elements), StructTag{tag});
}

/// A call of a graph that holds the elements.
Traced constant_sequence(const Value& sequence, const Type& element) {
  const Running running;
  std::vector<Node> nodes = internal::make_sequence_graph(*sequence.dataset(), element).nodes();
  const Endpoint dataset = nodes.back().inputs[0];
  nodes.pop_back();
  const auto program = std::make_shared<const GraphProgram>(
      GraphProgram::Parts{.type = Type::function(std::nullopt, Type::sequence(element)),
                          .graph = Graph(std::move(nodes)),
                          .result = {Binding::Kind::kSequence, dataset}});
  return Traced(Expr::compiled(program))();
}

std::vector<std::string> free_names(const Expr& expr) {
  std::vector<std::string> names;
  for (const Variable& variable : free_variables(expr)) names.push_back(variable.name());
  return names;
}

}  // namespace

void bind_expr(nb::module_& module) {
  nb::class_<Expr>(module, "Expr", "An expression of the federated language.")
      .def_prop_ro("type", &Expr::type, nb::rv_policy::copy)
      .def_prop_ro(
          "id", [](const Expr& expr) { return reinterpret_cast<uintptr_t>(expr.id()); },
          "Equal for copies of one expression.")
      .def("formatted", [](const Expr& expr) { return to_text(to_formatted_string(expr)); })
      .def("__str__", [](const Expr& expr) { return to_text(to_string(expr)); });
}

void bind_language(nb::module_& module) {
  module.def("trace", internal::trace_lambda, "parameter"_a.none(), "name"_a, "body"_a);
  module.def("free_names", free_names);
  module.def("constant", [](const Value& value) { return to_value(value); });
  module.def("constant_sequence", constant_sequence);
  module.def("placement", &Expr::placement_literal);
  module.def("struct", make_struct);
  module.def("select_index", [](const Traced& value, int64_t index) { return value[index]; });
  module.def("select_name", [](const Traced& value, std::string_view name) { return value[name]; });
  module.def(
      "slice",
      [](const Traced& value, std::optional<int64_t> begin, std::optional<int64_t> end,
         int64_t step) { return value.slice(begin, end, step); },
      "value"_a, "begin"_a.none(), "end"_a.none(), "step"_a);
  module.def("call", [](const Traced& function, const std::vector<Traced>& arguments) {
    return function.call(arguments);
  });
  module.def("plus", [](const Traced& a, const Traced& b) { return a + b; });

  module.def(
      "at_place",
      [](const std::string& place, const nb::callable& body) {
        const SourcePlace scope(place);
        return body();
      },
      "Calls `body`, whose intrinsics get `place` as their origin.");
  module.def("federated_aggregate", federated_aggregate);
  module.def("federated_broadcast", federated_broadcast);
  module.def("federated_eval", federated_eval);
  module.def("federated_map", federated_map);
  module.def("federated_max", federated_max);
  module.def("federated_mean", nb::overload_cast<const Traced&>(federated_mean));
  module.def("federated_weighted_mean",
             nb::overload_cast<const Traced&, const Traced&>(federated_mean));
  module.def("federated_min", federated_min);
  module.def("federated_secure_modular_sum", federated_secure_modular_sum);
  module.def("federated_secure_select", federated_secure_select);
  module.def("federated_secure_sum", federated_secure_sum);
  module.def("federated_secure_sum_bitwidth", federated_secure_sum_bitwidth);
  module.def("federated_select", federated_select);
  module.def("federated_sum", federated_sum);
  module.def("federated_value", federated_value);
  module.def("federated_zip", federated_zip);
  module.def("sequence_map", sequence_map);
  module.def("sequence_reduce", sequence_reduce);
  module.def("sequence_sum", sequence_sum);
}

}  // namespace hansa::python
