// Ops that sort, search, select or count values.
#include <bit>

#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

using enum Reduction;
constexpr DType kIndex = DType::kInt32;

Val numbers(const Val& x) { return x.dtype == DType::kBool ? convert(x, kIndex) : widened(x); }

/// For each true element of a boolean vector, how many before it are true.
Val ranks_of(const Val& chosen) { return accumulate(kSum, convert(chosen, kIndex), 0) - 1; }

/// The positions at which a boolean vector is true.
Val true_positions(const Use& use, const Val& chosen) {
  Builder& builder = use.builder();
  const int64_t bound = chosen.dims[0].bound;
  if (bound == 0) return builder.full(kIndex, {0}, 0);
  const Dim count = use.counted(reduce_all(kSum, convert(chosen, kIndex)), bound);
  const Val places = select(chosen, ranks_of(chosen), builder.scalar(kIndex, -1));
  return scatter(kReplace, builder.full(kIndex, {count}, 0), expanded(places),
                 positions(builder, chosen.dims[0]));
}

Val where(Use& use) {
  Builder& builder = use.builder();
  const Val x = use[0];
  Val rest = true_positions(use, as_rows(cast(x, DType::kBool), x.rank()));
  if (x.rank() == 0) return builder.full(DType::kInt64, {rest.dims[0], 0}, 0);
  Vals coordinates(x.rank());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Val size = maximum(builder.size(x.dims[axis]), 1);
    coordinates[axis] = rest % size;
    rest = rest / size;
  }
  return convert(stack(coordinates, 1), DType::kInt64);
}

Vals partition(Use& use) {
  const auto count = static_cast<int64_t>(use.output_count());
  require_below(use, 1, count);
  const int rank = use[1].rank();
  const Val rows = as_rows(use[0], rank);
  const Val owners = as_rows(use[1], rank);
  Vals parts;
  for (int64_t part = 0; part < count; ++part)
    parts.push_back(take(rows, true_positions(use, equal(owners, static_cast<double>(part)))));
  return parts;
}

/// The positions of a matrix's rows, in an order that has equal rows together, and earlier first.
Val grouping_order(const Val& rows) {
  Builder& builder = *rows.builder;
  const auto by_column = [&](const Val& column, const Vals& now) -> Vals {
    return {sort({take(take(rows, column, 1), now[0]), now[0]}, 0)[1]};
  };
  const Vals unsorted = {positions(builder, rows.dims[0])};
  if (rows.dims[1] == 1) return by_column(builder.scalar(kIndex, 0), unsorted)[0];
  return builder.repeat(builder.size(rows.dims[1]), unsorted, by_column)[0];
}

/// For each row of a matrix, the position of the first that equals it. NaN equals nothing.
Val first_equal_rows(const Val& rows) {
  const Val places = positions(*rows.builder, rows.dims[0]);
  const Val order = grouping_order(rows);
  const Val sorted = take(rows, order);
  const Val is_new = reduce(kAny, not_equal(sorted, take(sorted, places - 1)), {1});
  const Val leaders = take(order, accumulate(kMax, or_zero(is_new, places), 0));
  return scatter(kReplace, places, expanded(order), leaders);
}

/// The distinct slices come in the order in which they first appear.
Vals unique(Use& use) {
  Builder& builder = use.builder();
  const Val x = use[0];
  const bool has_axis = use.input_count() > 1 && use.known(1).size() > 0;
  const int64_t axis = has_axis ? named_axis(use, 1, x.rank()) : 0;
  Axes order = axes_from(0, x.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Dim length = x.dims[axis];
  const Val leaders = first_equal_rows(
      reshape(transpose(numbers(x), order), {length, product(with_dim(x.dims, axis, 1))}));
  const Val is_first = equal(leaders, positions(builder, length));
  const Val firsts = true_positions(use, is_first);
  const Val ids = convert(take(ranks_of(is_first), leaders), use.output_dtype(1));
  Vals results = {take(x, firsts, axis), ids};
  if (use.output_count() > 2) {
    results.push_back(scatter(kSum, builder.full(ids.dtype, firsts.dims, 0), expanded(ids),
                              builder.full(ids.dtype, ids.dims, 1)));
  }
  return results;
}

/// A binary search in each row.
Val bound(Use& use, bool upper) {
  Builder& builder = use.builder();
  const Val sorted = numbers(use[0]);
  const Val values = numbers(use[1]);
  const Dim length = sorted.dims[1];
  const auto halve = [&](const Val&, const Vals& now) -> Vals {
    const Val& first = now[0];
    const Val& left = now[1];
    const Val half = left >> 1;
    const Val entry = take(sorted, first + half, 1, 1);
    const Val is_past = (left > 0) & (upper ? ~(values < entry) : entry < values);
    return {select(is_past, first + half + 1, first), select(is_past, left - half - 1, half)};
  };
  const auto steps = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length.bound)));
  const Vals start = {builder.full(kIndex, values.dims, 0),
                      broadcast_to(builder.size(length), values.dims)};
  return convert(builder.repeat(builder.size(steps), start, halve)[0], use.output_dtype());
}

Vals top_k(Use& use) {
  const Val x = use[0];
  const int last = x.rank() - 1;
  const Dim k = use.output_dims()[last];
  require_natural(use, x.dims[last] - k);
  const Vals sorted = sort({x, use.builder().iota(kIndex, x.dims, last)}, last, true);
  return {slice_axis(sorted[0], last, 0, k),
          convert(slice_axis(sorted[1], last, 0, k), use.output_dtype(1))};
}

/// Ties count as in. A row with a bad target, or a score that is not finite, does not.
Val in_top_k(Use& use) {
  const Val scores = use[0];
  const Val targets = use[1];
  const Val beats = scores > take(scores, expanded(targets), 1, 1);
  return is_below(targets, scores.dims[1]) & reduce(kAll, is_finite(scores), {1}) &
         (reduce(kSum, convert(beats, targets.dtype), {1}) < use[2]);
}

/// Values past the last bin are dropped. A result with rows counts each row of the input apart.
Val bincount(Use& use, bool binary) {
  const Val values = use[0];
  const Val zeros = zero_output(use);
  use.require(values >= 0);
  const bool weighted = !binary && !is_empty(use[2].dims);
  const Val weights = weighted ? use[2] : use.builder().full(zeros.dtype, values.dims, 1);
  return scatter(binary ? kReplace : kSum, zeros, expanded(values), weights, zeros.rank() - 1);
}

/// Values outside the range fall in the first bin or the last.
Val histogram(Use& use) {
  const Val zeros = zero_output(use);
  const Val values = convert(use[0], DType::kFloat64);
  const Val range = convert(use[1], values.dtype);
  const Val low = item(range, 0);
  const Val high = item(range, 1);
  use.require(low < high);
  use.require(equal(values, values));
  const Val bins = use.builder().size(zeros.dims[0], values.dtype);
  const Val place =
      exact_quotient(values - low, exact_quotient(high, bins) - exact_quotient(low, bins));
  const Val bin = convert(or_zero(place > 0, minimum(place, bins - 1)), kIndex);
  return scatter(kSum, zeros, expanded(bin), use.builder().full(zeros.dtype, values.dims, 1));
}

}  // namespace

void add_search_lowerings(Lowerings& table) {
  table.add("Where", where);
  table.add("DynamicPartition", partition);
  table.add("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", unique);
  table.add("LowerBound", [](Use& use) { return bound(use, false); });
  table.add("UpperBound", [](Use& use) { return bound(use, true); });
  table.add("TopKV2", top_k);
  table.add("InTopKV2", in_top_k);
  table.add("Bincount", [](Use& use) { return bincount(use, false); });
  table.add("DenseBincount",
            [](Use& use) { return bincount(use, use.attr<bool>("binary_output")); });
  table.add("HistogramFixedWidth", histogram);
}

}  // namespace hansa::xla
