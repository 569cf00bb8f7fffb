// Ops that join the elements along axes, or the rows that share a segment id.
#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

using enum Reduction;

Axes reduced_axes(const Use& use) {
  Axes axes = use.integers(1);
  for (int64_t& axis : axes) axis = normalize_axis(axis, use[0].rank());
  std::ranges::sort(axes);
  return axes;
}

Val as_output(const Use& use, const Val& reduced) {
  return reshape(convert(reduced, use.output_dtype()), use.output_dims());
}

/// Integers as 64 bits, so that a total does not wrap around before it is divided.
Val as_total(const Val& x) {
  if (!is_integer(x.dtype)) return widened(x);
  return convert(x, is_unsigned(x.dtype) ? DType::kUInt64 : DType::kInt64);
}

Val mean(Use& use) {
  const Val x = as_total(use[0]);
  const Axes axes = reduced_axes(use);
  Val count = use.builder().size(1, DType::kInt64);
  for (const int64_t axis : axes) count = count * use.builder().size(x.dims[axis], count.dtype);
  if (is_integer(x.dtype)) count = maximum(count, 1);
  return as_output(use, reduce(kSum, x, axes) / cast(count, x.dtype));
}

/// The first of equal extremes wins. NaN beats nothing, and nothing beats a NaN that comes first.
Val place_of_extreme(Use& use, Reduction how) {
  Builder& builder = use.builder();
  Val x = widened(use[0]);
  if (x.dtype == DType::kBool) x = convert(x, DType::kInt32);
  const int64_t axis = named_axis(use, 1, x.rank());
  require_natural(use, x.dims[axis] - 1);
  const Val places = builder.iota(DType::kInt32, x.dims, axis);
  if (is_floating(x.dtype)) {
    const Val worst = neutral(builder, how, x.dtype);
    x = select(equal(x, x), x, select(equal(places, 0), -worst, worst));
  }
  const Val wins = equal(x, expanded(reduce(how, x, {axis}), axis));
  const Val none = neutral(builder, kMin, places.dtype);
  return convert(reduce(kMin, select(wins, places, none), {axis}), use.output_dtype());
}

Val scan(Use& use, Reduction how) {
  Val x = widened(use[0]);
  const int64_t axis = named_axis(use, 1, x.rank());
  if (is_empty(x.dims)) return use[0];
  const Axes backwards = use.attr<bool>("reverse") ? Axes{axis} : Axes{};
  x = accumulate(how, reverse(x, backwards), axis);
  if (use.attr<bool>("exclusive")) {
    const Dims none(x.rank());
    const Val late = pad(x, neutral(use.builder(), how, x.dtype), with_dim(none, axis, 1), none);
    x = slice_axis(late, axis, 0, x.dims[axis]);
  }
  return convert(reverse(x, backwards), use.output_dtype());
}

/// `start`, a scalar, joined with the rows of each segment.
Val by_segment(const Use& use, Reduction how, const Val& start) {
  return scatter(how, broadcast_to(start, use.output_dims()), expanded(use[1]), use[0]);
}

/// Rows with a negative id are dropped. The extremes of no rows are finite.
Val unsorted_segments(Use& use, Reduction how) {
  Val start = neutral(use.builder(), how, use.output_dtype());
  if (is_floating(start.dtype) && (how == kMax || how == kMin))
    start = apply("chlo.next_after", {start, scalar_like(start, 0)});
  const Val ids = use[1];
  use.require(ids < use.builder().size(use.output_dims()[0], ids.dtype));
  return by_segment(use, how, start);
}

/// How many rows each segment has, for each element of the result.
Val segment_sizes(const Use& use) {
  const Dims dims = use.output_dims();
  std::vector<int32_t> sizes(dims[0].fixed());
  for (const int64_t id : use.integers(1)) ++sizes.at(id);
  return broadcast(use.builder().constant(Tensor::vector(sizes)), dims, {0});
}

/// A segment with no rows holds zero, or one in a product.
Val sorted_segments(const Use& use, Reduction how) {
  const Val sizes = segment_sizes(use);
  const Val joint = by_segment(use, how, neutral(use.builder(), how, use.output_dtype()));
  return how == kMax || how == kMin ? or_zero(sizes > 0, joint) : joint;
}

Val segment_mean(Use& use) {
  const Val totals = as_total(sorted_segments(use, kSum));
  return convert(totals / cast(maximum(segment_sizes(use), 1), totals.dtype), use.output_dtype());
}

}  // namespace

void add_reduction_lowerings(Lowerings& table) {
  const auto add_reduction = [&](std::string_view op, Reduction how) {
    table.add(op, [how](Use& use) {
      return as_output(use, reduce(how, widened(use[0]), reduced_axes(use)));
    });
  };
  for (const auto& [name, how] :
       {std::pair("Sum", kSum), {"Prod", kProduct}, {"Max", kMax}, {"Min", kMin}}) {
    add_reduction(name, how);
    table.add(fmt::format("Segment{}", name),
              [how = how](Use& use) { return sorted_segments(use, how); });
    table.add(fmt::format("UnsortedSegment{}", name),
              [how = how](Use& use) { return unsorted_segments(use, how); });
  }
  add_reduction("All", kAll);
  add_reduction("Any", kAny);
  table.add("Mean", mean);
  table.add("SegmentMean", segment_mean);
  table.add("ArgMax", [](Use& use) { return place_of_extreme(use, kMax); });
  table.add("ArgMin", [](Use& use) { return place_of_extreme(use, kMin); });
  table.add("Cumsum", [](Use& use) { return scan(use, kSum); });
  table.add("Cumprod", [](Use& use) { return scan(use, kProduct); });
}

}  // namespace hansa::xla
