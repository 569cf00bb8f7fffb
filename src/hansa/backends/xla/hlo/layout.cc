// The primitives that move elements by fixed rules. Along a padded axis those become gathers.
#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {
namespace {

Val places_along(Builder& builder, Dim dim) { return builder.iota(DType::kInt32, {dim}, 0); }

/// For each padded axis: the elements before it, the share that a missing item takes, and of what.
std::vector<std::tuple<int64_t, double, int>> padding_of(const Dims& dims) {
  std::vector<std::tuple<int64_t, double, int>> padding;
  int64_t before = 1;
  for (const Dim& dim : dims) {
    if (dim.is_padded()) {
      padding.emplace_back(before, static_cast<double>(dim.slope) / static_cast<double>(dim.bound),
                           dim.variable);
    }
    before *= dim.bound;
  }
  return padding;
}

Val reshape_as_stored(const Val& x, const Dims& dims) {
  if (bounds_of(x.dims) == bounds_of(dims)) return shaped(x, dims);
  return x.builder->emit("reshape", {x}, {shaped(x, dims)})[0];
}

/// Finds each element of the result by its place among those that count.
Val repack(const Val& x, const Dims& dims) {
  Builder& builder = *x.builder;
  Val place = builder.full(DType::kInt32, dims, 0);
  for (int axis = 0; axis < std::ssize(dims); ++axis)
    place = place * builder.size(dims[axis]) + builder.iota(DType::kInt32, dims, axis);
  Val stored = builder.full(DType::kInt32, dims, 0);
  int64_t stride = 1;
  for (int axis = x.rank() - 1; axis >= 0; stride *= x.dims[axis--].bound) {
    const Val size = maximum(builder.size(x.dims[axis]), 1);
    stored = stored + place % size * static_cast<double>(stride);
    place = place / size;
  }
  return take(reshape_as_stored(x, {stride}), stored);
}

}  // namespace

Val reshape(const Val& x, const Dims& dims) {
  if (bounds_of(x.dims).elements() != bounds_of(dims).elements())
    throw Unlowerable("the shape {} may not fit {}", bounds_of(x.dims), bounds_of(dims));
  return is_empty(dims) || padding_of(x.dims) == padding_of(dims) ? reshape_as_stored(x, dims)
                                                                  : repack(x, dims);
}

Val transpose(const Val& x, const Axes& order) {
  if (std::ranges::is_sorted(order)) return x;
  Dims dims;
  for (const int64_t axis : order) dims.push_back(x.dims[axis]);
  return x.builder->emit("transpose", {x}, {shaped(x, dims)},
                         "permutation = " + array_text(per_axis(x, placed(x, order), 0)))[0];
}

Val reverse(const Val& x, const Axes& axes) {
  Val result = x;
  Axes fixed;
  for (const int64_t axis : axes) {
    const Dim dim = x.dims[axis];
    if (dim.is_padded()) {
      result = take(result, x.builder->size(dim - 1) - places_along(*x.builder, dim), axis);
    } else {
      fixed.push_back(axis);
    }
  }
  if (fixed.empty()) return result;
  return x.builder->emit("reverse", {result}, {result},
                         "dimensions = " + array_text(placed(result, fixed)))[0];
}

Val slice(const Val& x, const Dims& starts, const Dims& sizes, const Axes& strides) {
  Builder& builder = *x.builder;
  if (is_empty(sizes)) return builder.full(x.dtype, sizes, 0);
  Val source = x;
  Axes firsts;
  Axes ends;
  Axes steps;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dim start = starts[axis];
    int64_t step = strides.empty() ? 1 : strides[axis];
    if (start.is_padded()) {
      const Val offsets = places_along(builder, sizes[axis]) * static_cast<double>(step);
      source = take(source, offsets + builder.size(start), axis);
      start = 0;
      step = 1;
    }
    firsts.push_back(start.bound);
    ends.push_back(start.bound + (sizes[axis].bound - 1) * step + 1);
    steps.push_back(step);
  }
  if (bounds_of(source.dims) == bounds_of(sizes)) return shaped(source, sizes);
  if (source.stacked) ends.insert(ends.begin(), builder.clients());
  return builder.emit("slice", {source}, {shaped(source, sizes)},
                      fmt::format("start_indices = {}, limit_indices = {}, strides = {}",
                                  array_text(per_axis(source, firsts, 0)), array_text(ends),
                                  array_text(per_axis(source, steps, 1))))[0];
}

Val slice_axis(const Val& x, int64_t axis, Dim start, Dim size) {
  return slice(x, with_dim(Dims(x.rank()), axis, start), with_dim(x.dims, axis, size));
}

Val concatenate(const Vals& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  Val like = shaped(parts[0], with_dim(parts[0].dims, axis, 0));
  bool has_gaps = false;
  for (const Val& part : parts) {
    if (with_dim(part.dims, axis, 0) != with_dim(like.dims, axis, 0))
      throw Unlowerable("the shapes {} and {} may differ", bounds_of(part.dims),
                        bounds_of(like.dims));
    has_gaps = has_gaps || like.dims[axis].is_padded();
    like.dims[axis] = like.dims[axis] + part.dims[axis];
    like.stacked = like.stacked || part.stacked;
  }
  Builder& builder = *like.builder;
  Vals alike;
  for (const Val& part : parts) alike.push_back(like.stacked ? stacked(part) : part);
  Val whole = builder.emit("concatenate", alike, {like},
                           fmt::format("dimension = {} : i64", placed(like, {axis})[0]))[0];
  if (!has_gaps) return whole;
  const Val places = places_along(builder, like.dims[axis]);
  Val stored = places;
  Dim end = 0;
  for (const Val& part : std::span(parts).first(parts.size() - 1)) {
    end = end + part.dims[axis];
    stored = select(places < builder.size(end), stored, places + builder.size(end.bound - end));
  }
  return take(whole, stored, axis);
}

Val pad(const Val& x, const Val& value, const Dims& low, const Dims& high, const Axes& interior) {
  Builder& builder = *x.builder;
  if (value.stacked) {
    const Val inside = pad(builder.full(DType::kBool, x.dims, 1), builder.scalar(DType::kBool, 0),
                           low, high, interior);
    return select(inside, pad(x, scalar_like(x, 0), low, high, interior), value);
  }
  Val source = x;
  Dims dims;
  Axes lows;
  Axes highs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (low[axis].is_padded()) {
      const Val late = pad(x, value, with_dim(low, axis, 0),
                           with_dim(high, axis, low[axis] + high[axis]), interior);
      const Val from = places_along(builder, late.dims[axis]) - builder.size(low[axis]);
      return select(broadcast(from < 0, late.dims, {axis}), value, take(late, from, axis));
    }
    const int64_t gap = interior.empty() || x.dims[axis] == 0 ? 0 : interior[axis];
    if (high[axis] != 0) source = masked(source, {axis}, value);
    dims.push_back(low[axis] + x.dims[axis] + (x.dims[axis] - 1) * gap + high[axis]);
    lows.push_back(low[axis].bound);
    highs.push_back(high[axis].bound);
  }
  return builder.emit(
      "pad", {source, value}, {shaped(source, dims)},
      fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                  array_text(per_axis(source, lows, 0)), array_text(per_axis(source, highs, 0)),
                  array_text(per_axis(source, interior, 0))))[0];
}

}  // namespace hansa::xla
