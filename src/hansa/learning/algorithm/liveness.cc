#include "hansa/learning/algorithm/liveness.h"

#include <algorithm>

#include "hansa/graph/references.h"

namespace hansa::algorithm::internal {

bool is_known(const Symbol& symbol) {
  return symbol.info().value.is_valid() && !symbol.node().may_use_state;
}

Liveness::Liveness(const Recording& recording, const Symbols& roots)
    : nodes_(recording.graph().size()), places_(recording.folds().size()) {
  const GraphBuilder& graph = recording.graph();
  std::vector<bool> pieces(recording.pieces().size());
  std::vector<Key> pending;
  const auto need = [&](const Symbols& value) {
    for (const Symbol& leaf : value.leaves()) pending.emplace_back(leaf);
  };
  const auto need_node = [&](const std::string& name) {
    if (const BuiltNode* node = graph.find(name)) pending.emplace_back(node->id, 0);
  };
  for (need(roots); !pending.empty();) {
    const Key key = pending.back();
    pending.pop_back();
    const bool is_new = !nodes_[key.node];
    nodes_[key.node] = true;
    if (recording.is_input(key.node)) {
      const Recording::Input& input = recording.input_at(key.node);
      if (is_new) need(input.needs);
      const size_t place = input.place + key.index;
      if (!input.fold || !places_[*input.fold].insert(place).second) continue;
      const Fold& fold = recording.folds()[*input.fold];
      need(Symbols::tuple({fold.batches, fold.first[place], fold.next[place]}));
    } else if (is_new) {
      const BuiltNode& node = graph.node(key.node);
      const size_t piece = recording.piece_of(key.node);
      for (const auto& [source, index] : node.sources) {
        if (recording.piece_of(source) == piece || !is_known(recording.value_of({source, index})))
          pending.emplace_back(source, index);
      }
      std::ranges::for_each(node.def.control_inputs, need_node);
      if (node.def.attrs.contains("_class")) {
        Node copy = node.def;
        hansa::internal::visit_colocated_names(copy, need_node);
      }
      if (!pieces[piece]) std::ranges::for_each(recording.pieces()[piece].initializers, need_node);
      pieces[piece] = true;
    }
  }
}

bool Liveness::has_any(const Symbols& value) const {
  return std::ranges::any_of(value.leaves(),
                             [&](const Symbol& leaf) { return nodes_[leaf.node().id]; });
}

}  // namespace hansa::algorithm::internal
