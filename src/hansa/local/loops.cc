#include "hansa/local/loops.h"

#include "hansa/local/splice.h"
#include "hansa/local/trace.h"
#include "hansa/ops/control_flow.h"

namespace hansa {

Symbols reduce(const Symbols& sequence, const Symbols& zero,
               const std::function<Symbols(const Symbols& state, const Symbols& element)>& step) {
  const GraphBuilder& graph = sequence.symbol().graph();
  const Type state_type = zero.type();
  const Type element_type = sequence.type().element();
  if (state_type.leaf_count() == 0) return zero;
  const size_t first = graph.size();
  const size_t initializers = graph.initializers().size();
  const Symbols state = stamp_parameter_in_graph("state", state_type, graph).value;
  const Symbols element = stamp_parameter_in_graph("element", element_type, graph).value;
  const Symbols next = step(state, element);
  if (graph.initializers().size() != initializers)
    throw ValueError("the step of reduce cannot call a computation that has variables");
  const std::vector<Symbol> outputs =
      with_context([] { return "the step of reduce must give a state like the first"; },
                   [&] { return conform_to_type(next, state_type).leaves(); });

  std::vector<Symbol> arguments = state.leaves();
  const std::vector<Symbol> components = element.leaves();
  for (const size_t index : graph_component_order(element_type))
    arguments.push_back(components[index]);
  return Symbols::from_leaves(
      reduce_dataset(sequence.symbol(), zero.leaves(), first, arguments, outputs), state_type);
}

}  // namespace hansa
