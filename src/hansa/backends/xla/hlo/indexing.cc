// The primitives whose places are known only as they run.
#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {
namespace {

/// As many as `x` has axes in the program, with `start` for `axis`.
void add_starts(Vals& operands, const Val& x, int64_t axis, const Val& start) {
  for (int64_t each = x.stacked ? -1 : 0; each < x.rank(); ++each)
    operands.push_back(each == axis ? start : scalar_like(start, 0));
}

Val clamped(const Val& start, Dim last) {
  const Val wide = as_signed(start);
  return maximum(minimum(wide, start.builder->size(last, wide.dtype)), 0);
}

}  // namespace

Val with_own_places(const Val& indices, int64_t count) {
  Dims dims = indices.dims;
  dims.back() = 1;
  Vals parts;
  for (int64_t axis = 0; axis < count; ++axis)
    parts.push_back(indices.builder->iota(indices.dtype, dims, axis));
  parts.push_back(indices);
  return concatenate(parts, indices.rank() - 1);
}

Val as_signed(const Val& indices) {
  const bool fits = size_of(indices.dtype) < 4 || indices.dtype == DType::kInt32;
  return convert(indices, fits ? DType::kInt32 : DType::kInt64);
}

Val dynamic_slice(const Val& x, int64_t axis, const Val& start, Dim size) {
  const Val first = clamped(start, x.dims[axis] - size);
  if (first.stacked || size.is_padded())
    return take(x, x.builder->iota(first.dtype, {size}, 0) + first, axis);
  Val result = x;
  result.dims[axis] = size;
  Vals operands = {x};
  add_starts(operands, x, axis, first);
  const Shape sizes = bounds_of(x.stacked ? unstacked(result).dims : result.dims);
  return x.builder->emit("dynamic_slice", operands, {result},
                         "slice_sizes = " + array_text(sizes.to_vector()))[0];
}

Val dynamic_update(const Val& x, const Val& update, int64_t axis, const Val& start) {
  Builder& builder = *x.builder;
  const Dim size = update.dims[axis];
  const Val first = clamped(start, x.dims[axis] - size);
  if (first.stacked || size.is_padded()) {
    const Val from = builder.iota(first.dtype, {x.dims[axis]}, 0) - first;
    const Val inside = (from >= 0) & (from < builder.size(size, first.dtype));
    return select(broadcast(inside, x.dims, {axis}), take(update, from, axis), x);
  }
  Vals operands = {update.stacked ? stacked(x) : x, x.stacked ? stacked(update) : update};
  const Val whole = operands[0];
  add_starts(operands, whole, axis, first);
  return builder.emit("dynamic_update_slice", operands, {whole})[0];
}

Val take(const Val& x, const Val& indices, int64_t axis, int64_t batch_dims) {
  Axes order = axes_from(0, x.rank());
  std::rotate(order.begin() + batch_dims, order.begin() + axis, order.begin() + axis + 1);
  Dims vectors = indices.dims;
  vectors.emplace_back(1);
  const Val taken = gather(transpose(x, order), reshape(indices, vectors), batch_dims);
  order = axes_from(0, taken.rank());
  const auto outer = order.begin() + indices.rank();
  std::rotate(order.begin() + batch_dims, outer, outer + (axis - batch_dims));
  return transpose(taken, order);
}

Val gather(const Val& x, const Val& indices, int64_t batch_dims) {
  const Val places = with_own_places(as_signed(indices), batch_dims);
  if (x.stacked) return restacked(gather(unstacked(x), unstacked(places), 1));
  if (places.stacked) return restacked(gather(x, unstacked(places)));
  const int64_t depth = places.dims.back().fixed();
  const int64_t outer = places.rank() - 1;
  Dims dims(places.dims.begin(), places.dims.end() - 1);
  dims.insert(dims.end(), x.dims.begin() + depth, x.dims.end());
  if (is_empty(dims) || is_empty(x.dims)) return x.builder->full(x.dtype, dims, 0);
  if (depth == 0) return broadcast_to(x, dims);
  Axes sizes = bounds_of(x.dims).to_vector();
  std::fill_n(sizes.begin(), depth, 1);
  return x.builder->emit(
      "gather", {x, places}, {shaped(x, dims)},
      fmt::format("dimension_numbers = #stablehlo.gather<offset_dims = [{0}], "
                  "collapsed_slice_dims = [{1}], start_index_map = [{1}], index_vector_dim = {2}>, "
                  "slice_sizes = {3}",
                  join(axes_from(outer, std::ssize(dims))), join(axes_from(0, depth)), outer,
                  array_text(sizes)))[0];
}

Vals sort(const Vals& operands, int64_t axis, bool descending) {
  Builder& builder = *operands[0].builder;
  const Dims& dims = operands[0].dims;
  const bool is_padded = dims[axis].is_padded();
  Vals all = operands;
  if (is_padded)
    all.push_back(
        masked(builder.full(DType::kBool, dims, 1), {axis}, builder.scalar(DType::kBool, 0)));
  const bool any_stacked = std::ranges::any_of(all, &Val::stacked);
  Vals pairs;
  for (Val& x : all) {
    if (any_stacked) x = stacked(x);
    pairs.insert(pairs.end(), 2, {.dtype = x.dtype});
  }
  const std::string order = builder.region(pairs, [&](const Vals& both) {
    const Val& low = both[descending ? 1 : 0];
    const Val& high = both[descending ? 0 : 1];
    Val first = low < high;
    if (is_floating(low.dtype)) first = first | (equal(low, low) & not_equal(high, high));
    if (is_padded) first = both[both.size() - 2] & (first | ~both.back());
    return Vals{first};
  });
  all = builder.emit(
      "sort", all, all,
      fmt::format("dimension = {} : i64, is_stable = true", placed(all[0], {axis})[0]), order);
  all.resize(operands.size());
  return all;
}

}  // namespace hansa::xla
