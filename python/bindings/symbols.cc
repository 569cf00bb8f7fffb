// Tensor graphs under construction.
#include "bindings/common.h"

namespace hansa::python {
namespace {

Symbols make_struct(const std::vector<std::pair<std::string, Symbols>>& pairs, uint32_t tag) {
  std::vector<NamedSymbols> fields;
  for (const auto& [name, value] : pairs) fields.push_back({name, value});
  return Symbols::structure(std::move(fields), StructTag{tag});
}

}  // namespace

void bind_symbols(nb::module_& module) {
  nb::class_<GraphBuilder> graph(module, "GraphBuilder");

  nb::class_<Symbol>(module, "Symbol")
      .def_prop_ro("graph", &Symbol::graph, nb::rv_policy::copy)
      .def_prop_ro("dtype", &Symbol::dtype)
      .def_prop_ro("shape", &Symbol::shape);

  graph.def("constant", [](const GraphBuilder& self, nb::handle array) {
    return self.constant(tensor_from_python(array));
  });
  graph.def("equals", [](const GraphBuilder& a, const GraphBuilder& b) { return a == b; });

  nb::class_<Symbols>(module, "Symbols")
      .def(nb::init<Symbol>())
      .def_static("struct", make_struct, "fields"_a, "tag"_a = 0)
      .def_static("from_leaves",
                  [](const std::vector<Symbol>& leaves, const Type& type) {
                    return Symbols::from_leaves(leaves, type);
                  })
      .def_prop_ro("type", &Symbols::type, nb::rv_policy::move)
      .def("leaves", &Symbols::leaves);
}

}  // namespace hansa::python
