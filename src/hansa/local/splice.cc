#include "hansa/local/splice.h"

#include "hansa/local/inspect.h"
#include "hansa/local/transparent_splice.h"

namespace hansa {
namespace {

/// A dataset in the component order of the element type `from`, put into that of `to`.
Symbol reorder_components(const Symbol& dataset, const Type& from, const Type& to) {
  const std::vector<size_t> given = graph_component_order(from);
  const std::vector<size_t> wanted = graph_component_order(to);
  if (given == wanted) return dataset;
  const std::vector<Type> leaves = to.leaves();
  const auto argument = [](size_t leaf) { return fmt::format("in_{}", leaf); };
  Function reorder{.signature = {.name = "reorder_components"}};
  for (const size_t leaf : given)
    reorder.signature.inputs.push_back({argument(leaf), carrier_spec(leaves[leaf]).dtype});
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const size_t leaf : wanted) {
    const TensorSpec spec = carrier_spec(leaves[leaf]);
    const std::string name = fmt::format("out_{}", leaf);
    reorder.signature.outputs.push_back({name, spec.dtype});
    reorder.ret[name] = {argument(leaf)};
    dtypes.push_back(spec.dtype);
    shapes.push_back(spec.shape);
  }
  const GraphBuilder& graph = dataset.graph();
  return graph.apply("MapDataset", {dataset},
                     {{"f", FunctionRef{graph.add_function(std::move(reorder))}},
                      {"output_types", dtypes},
                      {"output_shapes", shapes}});
}

std::vector<Symbol> bind_argument(const Type& type, const std::optional<Symbols>& argument) {
  const std::optional<Type>& parameter = type.parameter();
  if (!parameter && argument) {
    throw TypeError("a computation of type {} takes no argument, but is given one of type {}", type,
                    argument->type());
  }
  if (!parameter) return {};
  if (!argument) throw TypeError("a computation of type {} needs an argument", type);
  return with_context([] { return "the argument"; },
                      [&] { return conform_to_type(*argument, *parameter).leaves(); });
}

Symbols bind_result(const Type& type, const std::vector<Symbol>& leaves) {
  const std::vector<Type> types = type.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    const TensorSpec declared = carrier_spec(types[index]);
    const TensorInfo& found = leaves[index].info();
    if ((found.dtype != declared.dtype && found.dtype != DType::kInvalid) ||
        !found.shape.merge(declared.shape)) {
      throw TypeError("tensor {} of the result is declared as {}, but the graph gives {}", index,
                      declared, found.spec());
    }
    leaves[index].refine(declared);
  }
  return Symbols::from_leaves(leaves, type);
}

}  // namespace

Symbols conform_to_type(const Symbols& value, const Type& type) {
  const Type given = value.type();
  type.check_assignable_from(given);
  std::vector<Symbol> leaves = value.leaves();
  const std::vector<Type> from = given.leaves();
  const std::vector<Type> to = type.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    if (to[index].is_sequence())
      leaves[index] = reorder_components(leaves[index], from[index].element(), to[index].element());
  }
  return Symbols::from_leaves(leaves, type);
}

SplicedCall deserialize_and_call_tf_computation(const Expr& computation,
                                                const std::optional<Symbols>& argument,
                                                const GraphBuilder& graph, InitOrder order) {
  const GraphProgramPtr program =
      internal::require_graph_program(computation, "deserialize_and_call_tf_computation");
  SplicedGraph spliced =
      splice_subgraph(program->subgraph(), bind_argument(program->type(), argument), graph,
                      "subcomputation", order);
  return {std::move(spliced.init_op), bind_result(program->type().result(), spliced.outputs)};
}

Symbols internal::splice_transparently(const Expr& computation,
                                       const std::optional<Symbols>& argument,
                                       const GraphBuilder& graph) {
  const GraphProgramPtr program = require_graph_program(computation, "a model's part");
  const std::string scope(kTransparentScope.substr(0, kTransparentScope.size() - 1));
  return bind_result(program->type().result(),
                     splice_subgraph(program->subgraph(), bind_argument(program->type(), argument),
                                     graph, scope, InitOrder::kSeparateRun)
                         .outputs);
}

}  // namespace hansa
