#include "hansa/learning/statistics.h"

#include <algorithm>

#include "hansa/aggregators/guards.h"
#include "hansa/aggregators/parts.h"
#include "hansa/learning/unchanged.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/trace.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"

namespace hansa::learning::internal {
namespace {

namespace parts = aggregators::internal;

/// What a change is counted from. A running minimum, for one, starts as an infinity.
Symbol origin_of(const Symbol& old) {
  return parts::widened(where(is_finite(old), old, scalar_like(old, 0)));
}

Symbol change_of(const Symbol& first, const Symbol& last) {
  if (!is_floating(first.dtype()))
    return cast(cast(first, DType::kInt64) - cast(last, DType::kInt64), DType::kFloat64);
  const Symbol change = origin_of(first) - parts::widened(last);
  return where(equal(first, last), scalar_like(change, 0), change);
}

Symbol moved_by(const Symbol& old, const Symbol& change) {
  if (is_floating(old.dtype()))
    return where(equal(change, 0), old, cast(origin_of(old) - change, old.dtype()));
  const Symbol steps = minimum(maximum(round(parts::nan_to_zero(change)), -0x1p62), 0x1p62);
  return cast(cast(old, DType::kInt64) - cast(steps, DType::kInt64), old.dtype());
}

Symbols apply_change(const Symbols& weights, const Symbols& change) {
  const Symbols& others = weights["non_trainable"];
  std::vector<Symbol> leaves = others.leaves();
  if (change.size() != leaves.size())
    throw TypeError("the statistics {} do not fit the weights {}", change.type(), others.type());
  const Symbol accepted = leafwise::all_finite(change.leaves()[0].graph(), change);
  for (size_t index = 0; index < leaves.size(); ++index) {
    Symbol& old = leaves[index];
    if (!change[index].is_struct()) old = where(accepted, moved_by(old, change[index]), old);
  }
  return leafwise::with_field(weights, "non_trainable", others.with_leaves(leaves));
}

}  // namespace

std::vector<bool> changed_by_training(const Model& model) {
  std::vector<bool> changed(model.weights["non_trainable"].leaf_count());
  if (changed.empty() || !model.forward) return changed;
  const GraphBuilder graph(builtin_ops());
  const Symbols in =
      stamp_parameter_in_graph("arg", Type::tuple({model.weights, totals_type(model), model.batch}),
                               graph)
          .value;
  const std::vector<Symbol> first = in[0]["non_trainable"].leaves();
  const std::vector<Symbol> last = model.forward(in[0], in[1], in[2], true).non_trainable.leaves();
  if (last.size() != first.size()) {
    throw TypeError("a step of the model gives {} weights that are not trainable, but it has {}",
                    last.size(), first.size());
  }
  const Copies copies(graph.build());
  for (size_t index = 0; index < changed.size(); ++index)
    changed[index] = copies.original_of(last[index].endpoint()) != first[index].endpoint();
  return changed;
}

Symbols statistics_change(const Subset& statistics, const Symbols& first, const Symbols& last) {
  const std::vector<Symbol> before = first.leaves();
  const std::vector<Symbol> after = last.leaves();
  std::vector<Symbols> changes(before.size());
  for (size_t index = 0; index < changes.size(); ++index) {
    if (statistics.has(index)) changes[index] = change_of(before[index], after.at(index));
  }
  return Symbols::tuple(changes);
}

Traced average_statistics(const Traced& weights, const Traced& changes, const Traced& weight,
                          const AggregationProcess& aggregator) {
  const AggregationProcess mean = aggregators::guarded_mean(aggregators::guards_of(aggregator))
                                      .create(changes.type().member(), weight.type().member());
  return parts::map_local({weights, mean.next(mean.initialize(), changes, weight)["result"]},
                          apply_change);
}

void refuse_private_statistics() {
  throw ValueError(
      "averaged statistics, such as those of batch norm, would bypass the privacy noise; make "
      "them frozen or local, or use group norm. In Python, average_statistics=False freezes them");
}

}  // namespace hansa::learning::internal
