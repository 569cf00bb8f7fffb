// The primitives that send elements to places. Where the order of two updates to one place would
// matter, a GPU that must repeat its bits applies all of them one by one. So none is ever given
// two.
#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {
namespace {

/// For operands with no padding. `places` is [..., depth].
Val emit_scatter(Reduction how, const Val& x, const Val& places, const Val& updates,
                 bool are_unique) {
  if (x.stacked || places.stacked || updates.stacked) {
    return restacked(emit_scatter(how, unstacked(x), with_own_places(unstacked(places), 1),
                                  unstacked(updates), are_unique));
  }
  const int64_t outer = places.rank() - 1;
  return x.builder->emit(
      "scatter", {x, places, updates}, {x},
      fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{0}], "
                  "inserted_window_dims = [{1}], scatter_dims_to_operand_dims = [{1}], "
                  "index_vector_dim = {2}>, unique_indices = {3}",
                  join(axes_from(outer, updates.rank())),
                  join(axes_from(0, places.dims.back().bound)), outer, are_unique),
      combiner(*x.builder, how, x.dtype))[0];
}

/// Each row takes the place of the one `distance` after it.
Val shifted(const Val& rows, int64_t distance, double fill) {
  Dims low(rows.rank());
  Dims high(rows.rank());
  low[0] = distance;
  high[0] = -distance;
  return pad(rows, scalar_like(rows, fill), low, high);
}

/// `x` and `rows` are matrices, and a key is a row of `x`, or the number of its rows for none.
/// Sorted by key, each run of equal keys is joined in doubling steps, and only its end is sent.
Val scatter_once_each(Reduction how, const Val& x, const Val& keys, const Val& rows) {
  const Dim count = keys.dims[0];
  const Val turns = x.builder->iota(keys.dtype, {count}, 0);
  const Vals sorted = sort({keys, turns}, 0);
  const Val& key = sorted[0];
  Val joined = take(rows, sorted[1]);
  for (int64_t distance = 1; how != Reduction::kReplace && distance < count.bound; distance *= 2) {
    joined = select(broadcast(equal(shifted(key, distance, -1), key), joined.dims, {0}),
                    combine(how, shifted(joined, distance, 0), joined), joined);
  }
  const Val past = x.builder->size(x.dims[0], keys.dtype);
  const Val places = select(not_equal(shifted(key, -1, -1), key) & (key < past), key, past + turns);
  return emit_scatter(how, x, reshape(places, {count, 1}), joined, true);
}

}  // namespace

Val scatter(Reduction how, const Val& x, const Val& indices, const Val& updates,
            int64_t batch_dims) {
  if (is_empty(x.dims) || is_empty(updates.dims)) return x;
  const Val places = with_own_places(as_signed(indices), batch_dims);
  const int64_t depth = places.dims.back().fixed();
  const int64_t outer = places.rank() - 1;
  const Shape bounds = bounds_of(x.dims);
  const int64_t targets = bounds.slice(0, depth).elements();
  const int64_t width = bounds.elements() / targets;
  const int64_t count = bounds_of(updates.dims).elements() / width;

  const Dims each(places.dims.begin(), places.dims.end() - 1);
  Val keys = x.builder->full(targets + count < INT32_MAX ? DType::kInt32 : DType::kInt64, each, 0);
  const Val none = x.builder->size(targets, keys.dtype);
  Val fits = x.builder->full(DType::kBool, each, 1);
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Val index = reshape(slice_axis(places, outer, axis, 1), each);
    const auto size = static_cast<double>(bounds[axis]);
    fits = fits & (index >= 0) & (index < size);
    keys = keys * size + convert(index, keys.dtype);
  }
  keys = reshape(as_stored(masked(select(fits, keys, none), axes_from(0, outer), none)), {count});

  const Val matrix = reshape(as_stored(x), {targets, width});
  const Val rows = reshape(as_stored(updates), {count, width});
  const bool rounds =
      (how == Reduction::kSum || how == Reduction::kProduct) && !is_integer(x.dtype);
  const Val result = count > 1 && (rounds || how == Reduction::kReplace)
                         ? scatter_once_each(how, matrix, keys, rows)
                         : emit_scatter(how, matrix, reshape(keys, {count, 1}), rows, count == 1);
  return relabelled(reshape(result, dims_of(bounds)), x.dims);
}

}  // namespace hansa::xla
