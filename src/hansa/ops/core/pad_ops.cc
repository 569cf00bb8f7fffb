// Ops that make each axis of the result from a few pieces of that axis: padding and rolling.
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

/// `count` slices, read from `first` on. With no step they are not read, but filled in.
struct Piece {
  int64_t count = 0;
  int64_t first = 0;
  int64_t step = 0;
};
using Pieces = std::vector<std::vector<Piece>>;

class PieceWalk {
 public:
  PieceWalk(const Shape& source, const Shape& result, Pieces axes)
      : axes_(std::move(axes)), source_(dense_strides(source)), result_(dense_strides(result)) {
    for (std::vector<Piece>& pieces : axes_)
      std::erase_if(pieces, [](const Piece& piece) { return piece.count == 0; });
    // The last axes, as long as they are taken whole, are copied as one stretch.
    while (!axes_.empty() && axes_.back().size() == 1 && axes_.back()[0].step == 1)
      axes_.pop_back();
    if (axes_.empty() || result.elements() == 0) {
      axes_ = {{Piece{result.elements(), 0, 1}}};
      source_ = result_ = {1};
    }
  }

  /// Calls `copy(offset in the source, offset in the result, count)` and
  /// `fill(offset in the result, count)` until the whole result is covered.
  template <typename Copy, typename Fill>
  void visit(const Copy& copy, const Fill& fill, size_t axis = 0, int64_t from = 0,
             int64_t to = 0) const {
    const bool last = axis + 1 == axes_.size();
    for (const Piece& piece : axes_[axis]) {
      if (piece.step == 0) {
        fill(to, piece.count * result_[axis]);
      } else if (last && piece.step == 1) {
        copy(from + piece.first * source_[axis], to, piece.count * result_[axis]);
      } else {
        for (int64_t index = 0; index < piece.count; ++index) {
          const int64_t start = from + (piece.first + index * piece.step) * source_[axis];
          if (last) copy(start, to + index * result_[axis], result_[axis]);
          if (!last) visit(copy, fill, axis + 1, start, to + index * result_[axis]);
        }
      }
      to += piece.count * result_[axis];
    }
  }

 private:
  Pieces axes_;
  Strides source_;
  Strides result_;
};

/// With `has_constant`, the third input is what gaps are filled with.
Kernel piece_kernel(const OpCall& call, Pieces axes, bool has_constant = false) {
  const PieceWalk walk(call.shape(0), call.outputs[0].shape, std::move(axes));
  return {[walk, has_constant](const KernelContext& c) {
    dispatch_by_width(c.output().dtype(), [&]<typename T>() {
      const T constant = has_constant ? *c.in<T>(2) : T();
      const T* source = c.in<T>(0);
      T* result = c.out<T>();
      walk.visit([=](int64_t from, int64_t to,
                     int64_t count) { std::copy_n(source + from, count, result + to); },
                 [&](int64_t to, int64_t count) { std::fill_n(result + to, count, T(constant)); });
    });
  }};
}

/// The first input's shape, with the rank that the paddings imply.
Shape shape_to_pad(const OpCall& call) {
  check_indices(call, 1);
  const Shape& shape = call.shape(0);
  const auto paddings = call.shape(1).merge({shape.rank(), 2});
  if (!paddings) {
    throw ValueError("the paddings must have one pair per axis of the shape {}, got the shape {}",
                     shape, call.shape(1));
  }
  for (const int64_t padding : call.integers(1).value_or(std::vector<int64_t>())) {
    if (padding < 0) throw ValueError("a padding cannot be negative, got {}", call.inputs[1].value);
  }
  if ((*paddings)[0] == kUnknown) return shape;
  return call.shape_of_rank(0, static_cast<int>(std::min<int64_t>((*paddings)[0], INT32_MAX)));
}

/// Sets each size of the output to `resize(size, padding before and after)`.
void infer_resized(const OpCall& call, int64_t (*resize)(int64_t, int64_t)) {
  const Shape shape = shape_to_pad(call);
  if (!shape.has_rank()) return;
  const auto paddings = call.integers(1);
  std::vector<int64_t> dims(shape.rank(), kUnknown);
  for (size_t axis = 0; axis < dims.size() && paddings; ++axis)
    dims[axis] =
        resize(shape.dims()[axis], add_sizes((*paddings)[2 * axis], (*paddings)[2 * axis + 1]));
  call.outputs[0].shape = Shape(dims);
}

void infer_pad(const OpCall& call) {
  if (call.inputs.size() > 2) call.shape_of_rank(2, 0);
  infer_resized(call, add_sizes);
}

Kernel prepare_pad(const OpCall& call) {
  const std::vector<int64_t> paddings = *call.integers(1);
  Pieces axes;
  for (const int64_t size : call.shape(0).dims())
    axes.push_back({{paddings[2 * axes.size()]}, {size, 0, 1}, {paddings[2 * axes.size() + 1]}});
  return piece_kernel(call, std::move(axes), call.inputs.size() > 2);
}

Grads pad_gradient(const GradientContext& c) {
  const Symbol before = c.graph().apply("Unpack", {c.inputs[1]}, {{"num", 2}, {"axis", 1}});
  const Symbol inner =
      c.graph().apply("Slice", {c.grad(), before, shape_in_dtype_of(c.inputs[0], before)});
  if (c.inputs.size() == 2 || !c.wanted[2]) return {inner};
  return {inner, {}, reduce_sum(c.grad()) - reduce_sum(inner)};
}

/// Throws if a padding is more than the mirror can show of `shape`.
Pieces mirror_pieces(const OpCall& call, const Shape& shape) {
  const auto& mode = call.attr<std::string>("mode");
  if (mode != "REFLECT" && mode != "SYMMETRIC") {
    throw ValueError("the mode must be REFLECT or SYMMETRIC, got '{}'", mode);
  }
  const auto paddings = call.integers(1);
  if (!paddings) return {};
  const int64_t edge = mode == "REFLECT" ? 1 : 0;
  Pieces axes;
  for (const int64_t size : shape.dims()) {
    const int64_t before = (*paddings)[2 * axes.size()];
    const int64_t after = (*paddings)[2 * axes.size() + 1];
    if (size != kUnknown && std::max(before, after) > size - edge) {
      throw ValueError("{} cannot pad an axis of size {} by {} and {}", mode, size, before, after);
    }
    axes.push_back({{before, before - 1 + edge, -1}, {size, 0, 1}, {after, size - 1 - edge, -1}});
  }
  return axes;
}

void infer_mirror_pad(const OpCall& call) {
  infer_pad(call);
  mirror_pieces(call, call.shape(0));
}

void infer_mirror_pad_grad(const OpCall& call) {
  infer_resized(call, [](int64_t size, int64_t padding) {
    if (size == kUnknown) return kUnknown;
    if (padding > size) throw ValueError("an axis of size {} has no padding of {}", size, padding);
    return size - padding;
  });
  mirror_pieces(call, call.outputs[0].shape);
}

Kernel prepare_mirror_pad_grad(const OpCall& call) {
  const Shape& shape = call.outputs[0].shape;
  return {[walk = PieceWalk(shape, call.shape(0), mirror_pieces(call, shape)),
           add = RowLoop(Combine::kAdd, call.dtype(0))](const KernelContext& c) {
    fill_zeros(c.output());
    walk.visit([&](int64_t inner, int64_t padded,
                   int64_t count) { add(c.input(0), padded, c.output(), inner, count); },
               [](int64_t, int64_t) {});
  }};
}

GradientRule mirror_gradient(const char* op) {
  return [op](const GradientContext& c) -> Grads {
    return {c.graph().apply(op, {c.grad(), c.inputs[1]}, {{"mode", c.attrs.at("mode")}})};
  };
}

void infer_roll(const OpCall& call) {
  check_indices(call, 1);
  check_indices(call, 2);
  if (call.shape(0).is_scalar()) throw ValueError("a scalar cannot be rolled");
  const auto common = call.shape(1).merge(call.shape(2));
  if (!common || common->rank() > 1) {
    throw ValueError("shift and axis must be scalars or vectors of one length, got {} and {}",
                     call.shape(1), call.shape(2));
  }
  call.outputs[0].shape = call.shape(0);
}

Kernel prepare_roll(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const std::vector<int64_t> shifts = *call.integers(1);
  const std::vector<int64_t> named = *call.integers(2);
  std::vector<int64_t> total(shape.rank());
  for (size_t index = 0; index < named.size(); ++index) {
    const int axis = normalize_axis(named[index], shape.rank());
    if (shape.elements() == 0) continue;
    total[axis] = (total[axis] + shifts[index] % shape[axis] + shape[axis]) % shape[axis];
  }
  Pieces axes;
  for (const int64_t size : shape.dims()) {
    const int64_t shift = total[axes.size()];
    axes.push_back({{shift, size - shift, 1}, {size - shift, 0, 1}});
  }
  return piece_kernel(call, std::move(axes));
}

}  // namespace

void register_pad_ops(OpRegistry& ops) {
  const OpDef pad = {.value_inputs = {1},
                     .copies_if_same_size = true,
                     .infer = infer_pad,
                     .prepare = prepare_pad,
                     .gradient = pad_gradient};
  ops.add("Pad(input: T, paddings: Tpaddings) -> (output: T)", pad);
  ops.add("PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T)", pad);
  ops.add("MirrorPad(input: T, paddings: Tpaddings) -> (output: T)",
          {.value_inputs = {1},
           .infer = infer_mirror_pad,
           .prepare =
               [](const OpCall& call) {
                 return piece_kernel(call, mirror_pieces(call, call.shape(0)));
               },
           .gradient = mirror_gradient("MirrorPadGrad")});
  ops.add("MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T)",
          {.accepts = is_numeric,
           .value_inputs = {1},
           .infer = infer_mirror_pad_grad,
           .prepare = prepare_mirror_pad_grad,
           .gradient = mirror_gradient("MirrorPad")});
  ops.add("Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T)",
          {.value_inputs = {1, 2},
           .infer = infer_roll,
           .prepare = prepare_roll,
           .gradient = [](const GradientContext& c) -> Grads {
             return {c.graph().apply("Roll", {c.grad(), -c.inputs[1], c.inputs[2]})};
           }});
}

}  // namespace hansa::internal
