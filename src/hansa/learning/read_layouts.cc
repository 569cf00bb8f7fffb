#include "hansa/learning/read_layouts.h"

#include <map>

#include "hansa/local/splice.h"

namespace hansa::learning {

std::vector<Layout> layouts_read_by(const Computation& step) {
  std::vector<Layout> layouts;
  local_computation(*step.type().parameter(), [&](const Symbols& argument) {
    const GraphBuilder graph = argument.leaves().at(0).graph();
    // The nodes that are a weight, with its place.
    std::map<size_t, size_t> places;
    for (const Symbol& weight : argument[0]["trainable"].leaves())
      places.emplace(weight.node().id, places.size());
    layouts.resize(places.size());
    deserialize_and_call_tf_computation(step.expr(), argument, graph);
    for (size_t id = 0; id < graph.size(); ++id) {
      const BuiltNode& node = graph.node(id);
      const auto read = node.sources.empty() ? places.end() : places.find(node.sources[0].node);
      if (read == places.end()) continue;
      if (node.def.op == "Identity") places.emplace(id, read->second);
      if (node.def.op != "Transpose" || !layouts[read->second].is_plain()) continue;
      const Tensor& given = graph.node(node.sources[1].node).outputs[node.sources[1].index].value;
      if (!given.is_valid()) continue;
      const std::vector<int64_t> order = given.to_integers();
      layouts[read->second] = {graph.node(read->first).outputs[0].shape.to_vector(),
                               {order.begin(), order.end()},
                               node.outputs[0].shape};
    }
    return Symbols();
  });
  return layouts;
}

}  // namespace hansa::learning
