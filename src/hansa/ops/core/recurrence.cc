#include "hansa/ops/core/recurrence.h"

#include "hansa/graph/outline.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/control_flow.h"
#include "hansa/ops/math.h"

namespace hansa::internal {

using Symbols = std::vector<Symbol>;

Symbols recur(const Recurrence& r, const Cell& cell) {
  // After these come the cell's arguments, with a list for each sequence, and the results' lists.
  enum : size_t { kDone, kLength, kArguments };
  const size_t state_at = kArguments + r.sequences.size() + r.weights.size();
  const size_t results_at = state_at + r.state.size();
  const GraphBuilder& graph = r.state[0].graph();
  const Attrs items = {{"element_dtype", r.state[0].dtype()}};
  const auto integer = [&](int32_t value) { return graph.constant(Tensor::scalar(value)); };
  for (const Symbol& part : r.sequences) part.refine_shape(Shape::unknown_dims(3));
  for (const Symbol& part : r.state) part.refine_shape(Shape::unknown_dims(2));

  const Symbol steps = gather(shape_of(r.sequences[0]), integer(0));
  const Symbol state_shape = shape_of(r.state[0]);
  Symbols all = {integer(0), r.length.is_valid() ? r.length : steps};
  for (const Symbol& part : r.sequences)
    all.push_back(graph.apply("TensorListFromTensor", {part, slice(shape_of(part), {1}, {2})}));
  all.insert(all.end(), r.weights.begin(), r.weights.end());
  all.insert(all.end(), r.state.begin(), r.state.end());
  while (all.size() < results_at + r.results)
    all.push_back(graph.apply("TensorListReserve", {state_shape, steps}, items));

  const auto step = [&](Symbols now) {
    const Symbol index = r.backwards ? now[kLength] - 1 - now[kDone] : now[kDone];
    Symbols arguments(now.begin() + kArguments, now.end() - static_cast<ptrdiff_t>(r.results));
    for (size_t at = 0; at < r.sequences.size(); ++at) {
      arguments[at] = graph.apply("TensorListGetItem", {arguments[at], index, integer(-1)}, items);
      arguments[at].refine_shape(r.sequences[at].shape().slice(1));
    }
    const Symbols given = cell(arguments);
    for (size_t at = state_at; at < now.size(); ++at) {
      const Symbol& value = given[at - state_at];
      now[at] = at < results_at ? value : graph.apply("TensorListSetItem", {now[at], index, value});
    }
    now[kDone] = now[kDone] + 1;
    return now;
  };
  all = loop(
      graph, all, [](const Symbols& now) { return Symbols{now[kDone] < now[kLength]}; }, step);
  for (size_t at = results_at; at < all.size(); ++at)
    all[at] = graph.apply("TensorListStack", {all[at], state_shape}, items);
  return {all.begin() + static_cast<ptrdiff_t>(state_at), all.end()};
}

void expect_input_shape(const OpCall& call, size_t input, const Shape& expected) {
  if (!expected.merge(call.shape(input)))
    throw ValueError("input {} must have the shape {}, got {}", input, expected, call.shape(input));
}

Symbols split_gates(const Symbol& gates, int count) {
  const GraphBuilder& graph = gates.graph();
  const Symbol axis = graph.constant(Tensor::scalar(-1));
  return outputs_of(graph, graph.add("Split", {axis, gates}, {{"num_split", count}}));
}

}  // namespace hansa::internal
