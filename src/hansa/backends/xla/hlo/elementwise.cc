// The primitives that work on each element alone, and the bookkeeping of stacks and padding.
#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {
namespace {

/// To the dims of `like`, and to each client if that is stacked, in one op.
Val spread(const Val& x, const Val& like, const Axes& axes) {
  Val result = shaped(x, like.dims);
  result.stacked = like.stacked;
  if (x.stacked == like.stacked && bounds_of(x.dims) == bounds_of(like.dims)) return result;
  Axes places = placed(like, axes);
  if (x.stacked) places.insert(places.begin(), 0);
  return x.builder->emit("broadcast_in_dim", {x}, {result},
                         "broadcast_dimensions = " + array_text(places))[0];
}

}  // namespace

Val apply(std::string_view op, const Vals& operands, DType result, std::string_view attrs) {
  Val like{.dtype = result == DType::kInvalid ? operands.back().dtype : result};
  for (const Val& operand : operands) {
    like.dims = broadcast_dims(like.dims, operand.dims);
    like.stacked = like.stacked || operand.stacked;
  }
  Vals alike;
  for (const Val& x : operands)
    alike.push_back(spread(x, like, axes_from(like.rank() - x.rank(), like.rank())));
  return operands[0].builder->emit(op, alike, {like}, attrs)[0];
}

bool is_unsigned(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kUInt16 || dtype == DType::kUInt32 ||
         dtype == DType::kUInt64;
}

Val compare(std::string_view direction, const Val& a, const Val& b) {
  // The type is optional, but without it a plugin folds two constants as if they had no sign.
  const char* type = a.dtype == DType::kBool || is_unsigned(a.dtype) ? "UNSIGNED"
                     : is_integer(a.dtype)                           ? "SIGNED"
                                                                     : "FLOAT";
  return apply("compare", {a, b}, DType::kBool,
               fmt::format("comparison_direction = #stablehlo<comparison_direction {}>, "
                           "compare_type = #stablehlo<comparison_type {}>",
                           direction, type));
}

Val select(const Val& condition, const Val& a, const Val& b) {
  return apply("select", {condition, a, b});
}

Val convert(const Val& x, DType dtype) {
  return x.dtype == dtype ? x : apply("convert", {x}, dtype);
}

Val bitcast(const Val& x, DType dtype) {
  if (x.dtype == dtype) return x;
  Val result = x;
  result.dtype = dtype;
  if (size_of(dtype) < size_of(x.dtype))
    result.dims.emplace_back(size_of(x.dtype) / size_of(dtype));
  if (size_of(dtype) > size_of(x.dtype)) result.dims.pop_back();
  return x.builder->emit("bitcast_convert", {x}, {result})[0];
}

Val scalar_like(const Val& like, double value) { return like.builder->scalar(like.dtype, value); }

Val broadcast(const Val& x, const Dims& dims, const Axes& axes) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dims[axis] != 1 && x.dims[axis] != dims[axes[axis]])
      throw Unlowerable("the shape {} may not fit {}", bounds_of(x.dims), bounds_of(dims));
  }
  return spread(x, shaped(x, dims), axes);
}

Val broadcast_to(const Val& x, const Dims& dims) {
  return broadcast(x, dims, axes_from(std::ssize(dims) - x.rank(), std::ssize(dims)));
}

Val masked(const Val& x, const Axes& axes, const Val& fill) {
  Val result = x;
  for (const int64_t axis : axes) {
    const Dim dim = x.dims[axis];
    if (!dim.is_padded()) continue;
    const Val counts = x.builder->iota(DType::kInt32, {dim}, 0) < x.builder->size(dim);
    result = select(broadcast(counts, x.dims, {axis}), result, fill);
  }
  return result;
}

Val relabelled(Val x, Dims dims) {
  HANSA_CHECK(bounds_of(x.dims) == bounds_of(dims));
  return shaped(std::move(x), std::move(dims));
}

Val stacked(const Val& x) {
  return spread(x, {.dims = x.dims, .stacked = true}, axes_from(0, x.rank()));
}

Val unstacked(const Val& x) {
  Val all = stacked(x);
  all.dims.insert(all.dims.begin(), x.builder->clients());
  all.stacked = false;
  return all;
}

Val restacked(Val x) {
  HANSA_CHECK(!x.stacked && x.dims.at(0) == x.builder->clients());
  x.dims.erase(x.dims.begin());
  x.stacked = true;
  return x;
}

}  // namespace hansa::xla
