#include "hansa/compiler/folds.h"

#include "hansa/local/arithmetic.h"
#include "hansa/local/trace.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using enum Intrinsic;
using Leaves = std::vector<Symbol>;

/// For each tensor of a secure sum's value, the scalar that bounds it.
void spread_bound(const Type& value, const Symbols& bound, Leaves& spread) {
  if (!bound.is_struct()) {
    spread.insert(spread.end(), value.leaf_count(), bound.symbol());
    return;
  }
  for (size_t index = 0; index < bound.size(); ++index) {
    spread_bound(value[index], bound[index], spread);
  }
}

/// A dtype that holds both, where they are not negative.
DType common_dtype(const Symbol& a, const Symbol& b) {
  return a.dtype() == DType::kUInt64 || b.dtype() == DType::kUInt64 ? DType::kUInt64
                                                                    : DType::kInt64;
}

Symbol in_range(Intrinsic intrinsic, const Symbol& x, const Symbol& bound) {
  const DType wide = common_dtype(x, bound);
  Symbol small_enough = cast(x, wide) <= cast(bound, wide);
  if (intrinsic == kSecureSumBitwidth) {
    const double all_bits = wide == DType::kUInt64 ? 64 : 63;
    const Symbol bits = cast(bound, DType::kFloat64);
    const Symbol limit = cast(pow(2.0, minimum(bits, all_bits - 1)), wide);
    small_enough = logical_or(bits >= all_bits, cast(x, wide) < limit);
  }
  return only_if(logical_and(logical_and(x >= 0, bound >= 0), small_enough), x,
                 fmt::format("{}: an input is out of range", intrinsic), {x, bound});
}

Symbol remainder(const Symbol& x, const Symbol& modulus) {
  const DType wide = common_dtype(x, modulus);
  const Symbol last = cast(maximum(modulus, 1), wide) - 1;
  // A negative x is as far below the modulus as -1 - x is above zero, less one.
  const Symbol zero = zeros_like(x);
  const Symbol negative = x < zero;
  const Symbol distance = cast(where(negative, zero - (x + 1), x), wide);
  const Symbol rest = distance - x.graph().apply("Div", {distance, last + 1}) * (last + 1);
  const Symbol fits = equal(cast(maximum(cast(last, x.dtype()), 0), wide), last);
  return only_if(logical_and(modulus >= 1, fits),
                 cast(where(negative, last - rest, rest), x.dtype()),
                 fmt::format("{}: the modulus is out of range", kSecureModularSum), {modulus});
}

Symbol modular_add(const Symbol& a, const Symbol& b, const Symbol& modulus) {
  const DType wide = common_dtype(a, modulus);
  const Symbol x = cast(a, wide);
  const Symbol gap = cast(modulus, wide) - cast(b, wide);
  return cast(where(x >= gap, x - gap, x + cast(b, wide)), a.dtype());
}

Shape with_unknown_dims(const Shape& shape, int64_t size) {
  std::vector<int64_t> dims = shape.to_vector();
  std::ranges::replace(dims, kUnknown, size);
  return Shape(dims);
}

struct FoldMaker {
  Intrinsic intrinsic;
  const Type& item;

  Leaves bounds(const Symbols& state) const {
    Leaves spread;
    spread_bound(item, state[2], spread);
    return spread;
  }

  /// The state of a fold of one item.
  Symbols alone(const Symbols& value, const Symbols& state) const {
    Leaves leaves = value.leaves();
    if (intrinsic == kWeightedMean) {
      for (Symbol& x : std::span(leaves).first(leaves.size() - 1)) {
        x = x * cast(leaves.back(), x.dtype());
      }
    }
    const Leaves bound = bounds(state);
    for (size_t index = 0; index < bound.size(); ++index) {
      leaves[index] = intrinsic == kSecureModularSum
                          ? remainder(leaves[index], bound[index])
                          : in_range(intrinsic, leaves[index], bound[index]);
    }
    return Symbols::tuple({state[0].with_leaves(leaves), ones_like(state[1]), state[2]});
  }

  Symbols merge(const Symbols& a, const Symbols& b) const {
    const Leaves bound = bounds(a);
    size_t index = 0;
    const Symbols totals = map_leaves(a[0], b[0], [&](const Symbol& x, const Symbol& y) {
      Symbol both = intrinsic == kSecureModularSum ? modular_add(x, y, bound[index++])
                                                   : combine(intrinsic, x, y);
      if (!x.shape().is_static()) {
        // Only the start may be broadcast.
        const Symbol same =
            logical_and(equal(size_of(x), size_of(both)), equal(size_of(y), size_of(both)));
        both = only_if(logical_or(equal(minimum(a[1], b[1]), 0), same), both,
                       fmt::format("{}: the values have different shapes", intrinsic),
                       {shape_of(x), shape_of(y)});
      }
      if (intrinsic != kMin && intrinsic != kMax) return both;
      // The result for no values is finite, so it is not neutral beside an infinity.
      return where(equal(a[1], 0), y, where(equal(b[1], 0), x, both));
    });
    return Symbols::tuple({totals, a[1] + b[1], a[2]});
  }

  Leaves report(const Symbols& state) const {
    const Symbol& count = state[1];
    Leaves leaves = state[0].leaves();
    for (Symbol& x : leaves) {
      if (!x.shape().has_rank() || x.shape().is_static()) continue;
      const Symbol empty = shape_constant(x.graph(), with_unknown_dims(x.shape(), 0));
      x = broadcast_to(x, where(equal(count, 0), empty, shape_of(x)));
    }
    if (intrinsic != kMean && intrinsic != kWeightedMean) return leaves;
    const Symbol divisor = intrinsic == kWeightedMean
                               ? leaves.back()
                               : only_if(count > 0, count, "federated_mean: there are no clients");
    if (intrinsic == kWeightedMean) leaves.pop_back();
    for (Symbol& x : leaves) x = x / cast(divisor, x.dtype());
    return leaves;
  }
};

GraphProgramPtr traced(const Type& parameter, const Type& result,
                       const std::function<Symbols(const Symbols&)>& function) {
  return with_result_type(
      *trace_graph_program(
          parameter, [&](const GraphBuilder&, const Symbols& value) { return function(value); }),
      result);
}

}  // namespace

Fold make_fold(Intrinsic intrinsic, const Type& item, const Type& bound, const Type& result) {
  const FoldMaker maker{intrinsic, item};
  const Type state = Type::tuple({Type::tuple(item.leaves()), DType::kInt64, bound});
  // An unknown dimension starts with the size one, which broadcasts to that of the first item.
  std::vector<Type> starts;
  for (const Type& leaf : item.leaves()) {
    starts.push_back(Type::tensor(leaf.dtype(), with_unknown_dims(leaf.shape(), 1)));
  }
  return {.start = neutral_program(Type::tuple(starts), intrinsic),
          .accumulate = traced(Type::tuple({state, item}), state,
                               [&](const Symbols& pair) {
                                 return maker.merge(pair[0], maker.alone(pair[1], pair[0]));
                               }),
          .merge = traced(Type::tuple({state, state}), state,
                          [&](const Symbols& pair) { return maker.merge(pair[0], pair[1]); }),
          .report = traced(state, result, [&](const Symbols& whole) {
            return Symbols::from_leaves(maker.report(whole), result);
          })};
}

GraphProgramPtr with_result_type(const GraphProgram& program, const Type& result) {
  GraphProgram::Parts parts = program.parts();
  parts.type = Type::function(parts.type.parameter(), result);
  return std::make_shared<const GraphProgram>(std::move(parts));
}

}  // namespace hansa::internal
