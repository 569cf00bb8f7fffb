// Building blocks, their transformations and their files.
#include "bindings/common.h"
#include "hansa/engine/embed.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/grappler.h"
#include "hansa/formats/value_format.h"
#include "hansa/language/curry.h"
#include "hansa/local/factories.h"
#include "hansa/local/inspect.h"
#include "hansa/tff/transformations.h"

namespace hansa::python {
namespace {

using Locals = std::vector<std::pair<Variable, Expr>>;
using Change = std::pair<Expr, bool>;

Expr make_block(const Locals& pairs, const Expr& result) {
  std::vector<Local> locals;
  for (const auto& [variable, value] : pairs) locals.push_back({variable, value});
  return Expr::block(std::move(locals), result);
}

std::vector<Expr> children_of(const Expr& expr) {
  std::vector<Expr> children;
  for_each_child(expr, [&](const Expr& child) { children.push_back(child); });
  return children;
}

std::vector<Variable> variables_of(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kReference) return {expr.variable()};
  std::vector<Variable> variables;
  if (expr.kind() == Expr::Kind::kBlock) {
    for (const Local& local : expr.locals()) variables.push_back(local.variable);
  } else if (expr.parameter()) {
    variables.push_back(*expr.parameter());
  }
  return variables;
}

void bind_making(nb::module_& module) {
  nb::class_<Variable>(module, "Variable")
      .def(nb::init<std::string, Type>())
      .def_prop_ro("name", &Variable::name)
      .def_prop_ro("type", &Variable::type, nb::rv_policy::copy)
      .def_prop_ro("id",
                   [](const Variable& self) { return reinterpret_cast<uintptr_t>(self.id()); });
  module.def("make_reference", &Expr::reference);
  module.def("make_index", nb::overload_cast<Expr, size_t>(&Expr::selection));
  module.def("make_field", nb::overload_cast<Expr, std::string_view>(&Expr::selection));
  module.def("make_call", nb::overload_cast<Expr, std::optional<Expr>>(&Expr::call), "function"_a,
             "argument"_a.none());
  module.def("make_lambda", &Expr::lambda, "parameter"_a.none(), "result"_a);
  module.def("make_block", make_block);
  module.def("make_intrinsic", [](std::string_view uri, const Type& type) {
    return Expr::intrinsic(parse_intrinsic(uri), type);
  });
  module.def("make_literal", &Expr::literal);
  module.def("make_data", [](const std::string& uri, const Type& type, const nb::bytes& content) {
    return Expr::data(uri, type, std::string(view_of(content)));
  });
  module.def("renamed", [](const Expr& compiled, const std::string& name) {
    return Expr::compiled(compiled.program(), name);
  });
}

void bind_parts(nb::module_& module) {
  nb::enum_<Expr::Kind>(module, "Kind")
      .value("REFERENCE", Expr::Kind::kReference)
      .value("SELECTION", Expr::Kind::kSelection)
      .value("STRUCT", Expr::Kind::kStruct)
      .value("CALL", Expr::Kind::kCall)
      .value("LAMBDA", Expr::Kind::kLambda)
      .value("BLOCK", Expr::Kind::kBlock)
      .value("INTRINSIC", Expr::Kind::kIntrinsic)
      .value("COMPILED", Expr::Kind::kCompiled)
      .value("LITERAL", Expr::Kind::kLiteral)
      .value("DATA", Expr::Kind::kData)
      .value("PLACEMENT", Expr::Kind::kPlacement);
  module.def("kind", &Expr::kind);
  module.def("children", children_of);
  module.def("variables", variables_of, "Those of a reference, a lambda or a block.");
  module.def("index", &Expr::index);
  module.def("selects_by_name", &Expr::selects_by_name);
  module.def("intrinsic_uri", [](const Expr& expr) { return to_string(expr.which_intrinsic()); });
  module.def("name", &Expr::name);
  module.def("literal", [](const Expr& expr) { return expr.value(); });
  module.def("data",
             [](const Expr& expr) { return std::pair(expr.uri(), to_bytes(expr.content())); });
  module.def("placement", &Expr::placement);
}

void bind_transformations(nb::module_& module) {
  const auto def = [&](const char* name, Transformed (*transform)(const Expr&)) {
    module.def(name, [transform](const Expr& expr) -> Change {
      const Running running;
      const Transformed result = transform(expr);
      return {result.expr, result.changed};
    });
  };
  def("fuse_local_computations", fuse_local_computations);
  def("merge_chained_federated_maps_or_applys", merge_chained_federated_maps_or_applys);
  def("remove_mapped_or_applied_identity", remove_mapped_or_applied_identity);
  def("remove_unused_block_locals", remove_unused_block_locals);
  def("replace_called_lambda_with_block", replace_called_lambda_with_block);
  def("replace_compiled_computations_names_with_unique_names",
      replace_compiled_computations_names_with_unique_names);
  def("replace_intrinsics_with_bodies", replace_intrinsics_with_bodies);
  def("replace_secure_intrinsics_with_insecure_bodies",
      replace_secure_intrinsics_with_insecure_bodies);
  def("replace_selection_from_tuple_with_element", replace_selection_from_tuple_with_element);
  def("to_call_dominant", to_call_dominant);
  def("uniquify_reference_names", uniquify_reference_names);
  module.def(
      "inline_block_locals",
      [](const Expr& expr, const std::optional<std::vector<std::string>>& names,
         bool duplicate_calls) -> Change {
        InlineOptions options{.duplicate_calls = duplicate_calls};
        if (names) options.variable_names.emplace(names->begin(), names->end());
        const Transformed result = inline_block_locals(expr, options);
        return {result.expr, result.changed};
      },
      "expr"_a, "names"_a.none(), "duplicate_calls"_a);
  module.def("get_curried", get_curried);
}

void bind_files(nb::module_& module) {
  module.def("serialize", [](const Expr& expr) { return to_bytes(serialize_expression(expr)); });
  module.def("deserialize_expression",
             [](const nb::bytes& bytes) { return deserialize_expression(view_of(bytes)); });
  module.def("deserialize_computation",
             [](const nb::bytes& bytes) { return deserialize_computation(view_of(bytes)); });
  module.def("serialize_type", [](const Type& type) { return to_bytes(serialize_type(type)); });
  module.def("deserialize_type",
             [](const nb::bytes& bytes) { return deserialize_type(view_of(bytes)); });
  module.def("serialize_value", [](const Value& value, const Type& type) {
    return to_bytes([&] {
      const Running running;
      return serialize_value(value, type);
    }());
  });
  module.def("deserialize_value", [](const nb::bytes& bytes, const Type& type) {
    return deserialize_value(view_of(bytes), type);
  });
  module.def("deserialize_value_type",
             [](const nb::bytes& bytes) { return deserialize_value_type(view_of(bytes)); });
}

void bind_compiled(nb::module_& module) {
  module.def("create_constant", [](const Value& value, const Type& type) {
    return create_constant(value, type).computation;
  });
  module.def("create_empty_tuple", [] { return create_empty_tuple().computation; });
  module.def("create_identity", [](const Type& type) { return create_identity(type).computation; });
  module.def("create_replicate_input", [](const Type& type, size_t count) {
    return create_replicate_input(type, count).computation;
  });
  module.def("create_indexing_operator", [](const Type& operand, const Type& index) {
    return create_indexing_operator(operand, index).computation;
  });

  module.def("prune", prune_tensorflow_proto);
  module.def("disable_grappler", disable_grappler_for_partitioned_calls);
  module.def("ops_in", [](const Expr& expr) { return count_ops(graph_program_of(expr)->graph()); });
  module.def("count_ops", count_tensorflow_ops_in);
  module.def("count_variables", count_tensorflow_variables_in);
  module.def("count_devices", get_device_placement_in);

  nb::class_<EmbeddedComputation>(module, "Embedded")
      .def_prop_ro("device",
                   [](const EmbeddedComputation& self) { return to_string(self.device()); })
      .def(
          "call",
          [](const EmbeddedComputation& self, const std::optional<Value>& argument) {
            const Running running;
            return (argument ? self(*argument) : self()).value;
          },
          "argument"_a.none());
  module.def(
      "embed",
      [](const Expr& expr, const std::optional<Type>& type, std::string_view device,
         const XlaOptions& xla) {
        return embed_tensorflow_computation(expr, type, device, {}, xla);
      },
      "expr"_a, "type"_a.none(), "device"_a, "xla"_a);
}

}  // namespace

void bind_framework(nb::module_& module) {
  bind_making(module);
  bind_parts(module);
  bind_transformations(module);
  bind_files(module);
  bind_compiled(module);
}

}  // namespace hansa::python
