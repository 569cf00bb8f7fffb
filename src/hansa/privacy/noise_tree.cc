#include "hansa/privacy/noise_tree.h"

#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"
#include "hansa/privacy/noise.h"

namespace hansa::privacy::internal {
namespace {

/// The int32 count of the trailing zero bits of a positive int64.
Symbol trailing_zeros(const Symbol& number) {
  std::vector<int64_t> powers;
  for (int bit = 1; bit < 63; ++bit) powers.push_back(int64_t{1} << bit);
  const Symbol rests = floor_mod(number, number.graph().constant(Tensor::vector(powers)));
  return reduce_sum(cast(equal(rests, 0), DType::kInt32));
}

/// The sum of the first rows of `matrix`, each times its weight, as a matrix of one row.
Symbol combine_rows(const Symbol& weights, const Symbol& matrix) {
  return matmul(expand_dims(cast(weights, matrix.dtype()), 0),
                gather(matrix, iota(size_of(weights))));
}

}  // namespace

Symbols empty_tree(const GraphBuilder& graph, const Type& sum) {
  // `Where` keeps the number of rows out of the type, which must suit later rounds too.
  const Symbol none = reshape(graph.apply("Where", {zeros(graph, {DType::kBool, {1}})}), {-1});
  std::vector<Symbols> noise;
  for (const Type& leaf : sum.leaves())
    noise.emplace_back(gather(zeros(graph, {leaf.dtype(), {0, leaf.shape().elements()}}), none));
  return {{"rounds", zeros(graph, {DType::kInt64})}, {"noise", Symbols::tuple(noise)}};
}

// A round ends one node on each level up to some height, and the highest takes the place of the
// stored nodes below it.
//
// Honaker's estimator keeps, for a node, its own noise plus half of what it keeps for each child.
// The left children on the way down are the stored nodes. Nothing has yet been seen of the nodes
// that end now, so one draw stands for them all.
TreeStep grow_tree(const Symbols& tree, const Symbols& sum, const Symbol& stddev, bool efficient,
                   std::optional<uint64_t> seed) {
  const GraphBuilder& graph = stddev.graph();
  const Symbol round = tree["rounds"] + 1;
  const Symbol height = trailing_zeros(round);
  const Symbol top = cast(height, DType::kFloat64);
  const Symbol levels = cast(iota(height), DType::kFloat64);

  const double decay = efficient ? 0.5 : 0;
  // What is kept for a node holds the node's true sum this many times over.
  const auto copies = [&](const Symbol& level) {
    return (1 - pow(decay, level + 1)) / (1 - decay);
  };
  const Symbol spread =
      cast(stddev, DType::kFloat64) * sqrt((1 - pow(decay * decay, top + 1)) / (1 - decay * decay));

  std::vector<Symbol> noisy = sum.leaves();
  std::vector<Symbols> noise;
  for (size_t i = 0; i < noisy.size(); ++i) {
    const Symbol& stored = tree["noise"][i];
    const Symbol label = stack({round, scalar_like(round, static_cast<double>(i))});
    const Symbol node =
        add_noise(combine_rows(pow(decay, top - levels), stored), spread, seed, label);
    const Symbol change =
        node / cast(copies(top), node.dtype()) - combine_rows(1 / copies(levels), stored);
    noisy[i] = noisy[i] + reshape(change, shape_constant(graph, noisy[i].shape()));

    const Symbol rows = gather(shape_of(stored), scalar_like(height, 0));
    noise.emplace_back(concat({node, gather(stored, iota(rows - height) + height)}));
  }
  return {sum.with_leaves(noisy), {{"rounds", round}, {"noise", Symbols::tuple(noise)}}};
}

}  // namespace hansa::privacy::internal
