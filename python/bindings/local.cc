// What `hansa.arrays` builds local computations with.
#include "bindings/common.h"
#include "hansa/graph/outline.h"
#include "hansa/local/arithmetic.h"
#include "hansa/local/loops.h"
#include "hansa/local/splice.h"
#include "hansa/ops/control_flow.h"

namespace hansa::python {
namespace {

Attr to_attr(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<float>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::list>(value)) return nb::cast<std::vector<int64_t>>(value);
  return dtype_from_python(value);
}

std::vector<Symbol> add(const GraphBuilder& graph, std::string_view op,
                        const std::vector<Symbol>& inputs, const nb::dict& settings) {
  Attrs attrs;
  for (const auto [name, value] : settings) attrs[nb::cast<std::string>(name)] = to_attr(value);
  return outputs_of(graph, graph.add(op, inputs, std::move(attrs)));
}

Expr trace(const std::optional<Type>& parameter,
           const std::function<Symbols(GraphBuilder, Symbols)>& body) {
  return Expr::compiled(trace_graph_program(parameter, body));
}

Symbols call(const Expr& computation, const std::optional<Symbols>& argument,
             const GraphBuilder& graph) {
  return deserialize_and_call_tf_computation(computation, argument, graph).result;
}

}  // namespace

void bind_local(nb::module_& module) {
  module.def("trace", trace, "parameter"_a.none(), "body"_a);
  module.def("call", call, "computation"_a, "argument"_a.none(), "graph"_a);
  module.def("add", add, "Adds a node, and gives its outputs.");
  module.def("only_if", hansa::internal::only_if);
  module.def("reduce", hansa::reduce);
  module.def("loop", loop, "Repeats `step` on the state while `goes_on` gives true.");
  module.def("branch", branch, "Calls the body of that index.");
  module.def("gradients", [](const Symbol& y, const Symbols& xs) { return gradients(y, xs); });
  module.def("refine_shape", &Symbol::refine_shape);
  module.def("is_compiled", [](const Expr& expr) { return expr.kind() == Expr::Kind::kCompiled; });
}

}  // namespace hansa::python
