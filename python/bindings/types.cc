#include "bindings/common.h"
#include "hansa/types/type_parser.h"

namespace hansa::python {
namespace {

using Fields = std::vector<std::pair<std::string, Type>>;

Type make_struct(const Fields& pairs, uint32_t tag) {
  std::vector<Field> fields;
  for (const auto& [name, type] : pairs) fields.push_back({name, type});
  return Type::structure(std::move(fields), StructTag{tag});
}

Fields fields_of(const Type& type) {
  Fields pairs;
  for (const Field& field : type.fields()) pairs.emplace_back(field.name, field.type);
  return pairs;
}

}  // namespace

void bind_types(nb::module_& module) {
  nb::enum_<Placement>(module, "Placement")
      .value("SERVER", Placement::kServer)
      .value("CLIENTS", Placement::kClients);

  nb::enum_<Type::Kind>(module, "TypeKind")
      .value("TENSOR", Type::Kind::kTensor)
      .value("STRUCT", Type::Kind::kStruct)
      .value("SEQUENCE", Type::Kind::kSequence)
      .value("FUNCTION", Type::Kind::kFunction)
      .value("FEDERATED", Type::Kind::kFederated)
      .value("PLACEMENT", Type::Kind::kPlacement)
      .value("ABSTRACT", Type::Kind::kAbstract);

  nb::class_<Type>(module, "Type",
                   "No name is the empty one. A struct's tag stands for its Python container.")
      .def_static(
          "make_tensor",
          [](DType dtype, const Dimensions& shape) {
            return Type::tensor(dtype, shape_from_dimensions(shape));
          },
          "dtype"_a, "shape"_a.none())
      .def_static("make_struct", make_struct)
      .def_static("make_sequence", &Type::sequence)
      .def_static("make_function", &Type::function, "parameter"_a.none(), "result"_a)
      .def_static("make_federated", &Type::federated)
      .def_static("make_placement", &Type::placement_type)
      .def_static("make_abstract", &Type::abstract)
      .def_static("parse", parse_type)
      .def_prop_ro("kind", &Type::kind)
      .def_prop_ro("dtype", &Type::dtype)
      .def_prop_ro("shape", &Type::shape)
      .def_prop_ro("fields", fields_of, nb::rv_policy::move)
      .def_prop_ro("tag", [](const Type& type) { return static_cast<uint32_t>(type.tag()); })
      .def_prop_ro("element", &Type::element, nb::rv_policy::copy)
      .def_prop_ro("parameter", &Type::parameter, nb::rv_policy::copy)
      .def_prop_ro("result", &Type::result, nb::rv_policy::copy)
      .def_prop_ro("member", &Type::member, nb::rv_policy::copy)
      .def_prop_ro("placement", &Type::placement)
      .def_prop_ro("all_equal", &Type::all_equal)
      .def_prop_ro("label", &Type::label)
      .def_prop_ro("is_local", &Type::is_local)
      .def_prop_ro("is_tensors", &Type::is_tensors)
      .def("contains", &Type::contains)
      .def("is_assignable_from", &Type::is_assignable_from)
      .def("check_assignable_from", &Type::check_assignable_from)
      .def("equals", [](const Type& a, const Type& b) { return a == b; })
      .def("formatted", [](const Type& type) { return to_text(to_formatted_string(type)); })
      .def("__str__", [](const Type& type) { return to_text(to_string(type)); });
}

}  // namespace hansa::python
