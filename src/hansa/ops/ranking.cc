#include "hansa/ops/ranking.h"

#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"
#include "hansa/ops/ranking_layout.h"

namespace hansa::internal {
namespace {

constexpr int64_t kKeyOfZero = int64_t{1} << 31;

Symbol shifted(const Symbol& x, const Symbol& bits) {
  return x.graph().apply("RightShift", {x, bits});
}

/// `size` is a power of two.
Symbol wrapped(const Symbol& x, int64_t size) {
  return x.graph().apply("BitwiseAnd", {x, scalar_like(x, size - 1)});
}

Symbol keys_of(const Symbol& scores) {
  const Symbol bits =
      cast(scores.graph().apply("Bitcast", {scores}, {{"type", DType::kInt32}}), DType::kInt64);
  const Symbol magnitude = wrapped(bits, kKeyOfZero);
  return where(bits < 0, kKeyOfZero - magnitude, kKeyOfZero + magnitude);
}

Symbol hashed(const Symbol& items, const ItemHash& hash) {
  const Symbol prime = scalar_like(items, hash.prime);
  const Symbol mixed = floor_mod(items * hash.factor + hash.offset, prime);
  return floor_mod(mixed * mixed, prime);
}

/// Where each of a column's `parts` starts, in a matrix with a row for each column.
Symbol starts(const GraphBuilder& graph, int64_t columns, int64_t parts, int64_t size) {
  const Symbol numbers =
      iota(graph.constant(Tensor::scalar(static_cast<int32_t>(columns * parts))));
  return reshape(cast(numbers, DType::kInt64) * size, {columns, parts});
}

Symbol add_at(const Symbol& counts, const Symbol& places, const Symbol& amounts) {
  return counts.graph().apply("TensorScatterAdd",
                              {counts, reshape(places, {-1, 1}),
                               reshape(amounts, counts.shape().with_dim(0, kUnknown).to_vector())});
}

}  // namespace

ScoreCounts no_scores(const GraphBuilder& graph, int64_t columns) {
  const RankingLayout layout(columns);
  return {zeros(graph, {DType::kInt64, layout.slots_shape()}),
          zeros(graph, {DType::kInt64, layout.bins_shape()})};
}

ScoreCounts count_scores(const ScoreCounts& counts, const Symbol& scores, const Symbol& positive,
                         const Symbol& counted) {
  const GraphBuilder& graph = scores.graph();
  const RankingLayout layout(scores.shape()[1]);
  const Symbol keys = expand_dims(keys_of(scores), 2);
  const Symbol labels = expand_dims(cast(positive, DType::kInt64), 2);
  const Symbol ones = expand_dims(cast(counted, DType::kInt64), 2);

  const Symbol items = keys * 2 + labels;
  std::vector<Symbol> slots;
  slots.reserve(kSlotHashes.size());
  for (const ItemHash& hash : kSlotHashes)
    slots.push_back(wrapped(hashed(items, hash), layout.slots));
  const Symbol slot_places =
      concat(slots, 2) + starts(graph, layout.columns, std::ssize(slots), layout.slots);
  const Symbol sums = concat({ones, ones * items, ones * hashed(items, kCheckHash)}, 2);

  const Symbol bins = shifted(keys, graph.constant(Tensor::vector(layout.shifts)));
  const int64_t half = layout.cells / 2;
  const Symbol cells = floor_mod(bins, graph.constant(Tensor::vector(layout.periods))) +
                       shifted(keys, scalar_like(keys, 31)) * half;
  const Symbol bin_places =
      (cells + starts(graph, layout.columns, std::ssize(layout.shifts), layout.cells)) * 2 + labels;
  return {add_at(counts.slots, slot_places, concat(std::vector(slots.size(), sums), 2)),
          add_at(counts.bins, bin_places, broadcast_to(ones, shape_of(bin_places)))};
}

CurveAreas curve_areas(const ScoreCounts& counts, int64_t columns) {
  const GraphBuilder& graph = counts.bins.graph();
  const BuiltNode& node =
      graph.add("HansaCurveAreas", {counts.slots, counts.bins}, {{"columns", columns}});
  return {graph.output(node, 0), graph.output(node, 1)};
}

}  // namespace hansa::internal
