// Ops that read shapes, fill arrays, or rearrange whole axes.
#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

Vals first_inputs(const Use& use, size_t count) {
  Vals inputs;
  for (size_t index = 0; index < count; ++index) inputs.push_back(use[index]);
  return inputs;
}

Vals shapes(Use& use) {
  Vals results;
  for (const Val& x : first_inputs(use, use.input_count()))
    results.push_back(spelled(use.builder(), x.dims, use.output_dtype()));
  return results;
}

Val element_count(Use& use) {
  Val count = use.builder().size(1, use.output_dtype());
  for (const Dim& dim : use[0].dims) count = count * use.builder().size(dim, count.dtype);
  return count;
}

/// Where each part of a concatenation starts.
Vals concat_offsets(Use& use) {
  const Val first = use[1];
  const auto rank = static_cast<int>(first.dims[0].fixed());
  const Val along =
      equal(positions(use.builder(), rank), static_cast<double>(named_axis(use, 0, rank)));
  Vals offsets = {use.builder().full(first.dtype, first.dims, 0)};
  for (size_t part = 2; part < use.input_count(); ++part) {
    use.require(along | equal(use[part], first));
    offsets.push_back(offsets.back() + or_zero(along, use[part - 1]));
  }
  return offsets;
}

void add_shapes(Lowerings& table) {
  table.add("Shape ShapeN", shapes);
  table.add("Size", element_count);
  table.add("Rank", [](Use& use) { return use.builder().size(use[0].rank()); });
  table.add("BroadcastArgs", [](Use& use) {
    return spelled(use.builder(), broadcast_dims(use.sizes(0), use.sizes(1)), use.output_dtype());
  });
  table.add("ConcatOffset", concat_offsets);
}

/// Each axis of the result is two: which copy, and where in it.
Val tile(Use& use) {
  const Val x = use[0];
  const Dims copies = require_natural(use, use.sizes(1));
  Dims dims;
  Axes places;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (copies[axis] != 1 && x.dims[axis] != 1) dims.push_back(copies[axis]);
    places.push_back(std::ssize(dims));
    dims.push_back(x.dims[axis] == 1 ? copies[axis] : x.dims[axis]);
  }
  return reshape(broadcast(x, dims, places), use.output_dims());
}

Val range(Use& use) {
  const Dims dims = require_natural(use, use.output_dims());
  const Val start = widened(use[0]);
  const Val steps = convert(positions(use.builder(), dims[0]), start.dtype);
  return convert(start + steps * widened(use[2]), use.output_dtype());
}

/// An index that is out of range turns nothing on.
Val one_hot(Use& use) {
  const Val indices = as_signed(use[0]);
  const int axis = normalize_axis(use.attr<int64_t>("axis"), indices.rank() + 1);
  const Val places =
      use.builder().iota(indices.dtype, require_natural(use, use.output_dims()), axis);
  return select(equal(expanded(indices, axis), places), use[2], use[3]);
}

void add_fills(Lowerings& table) {
  table.add("Fill",
            [](Use& use) { return broadcast_to(use[1], require_natural(use, use.output_dims())); });
  table.add("BroadcastTo",
            [](Use& use) { return broadcast_to(use[0], require_natural(use, use.output_dims())); });
  table.add("ZerosLike", [](Use& use) { return zero_output(use); });
  table.add("OnesLike",
            [](Use& use) { return use.builder().full(use.output_dtype(), use.output_dims(), 1); });
  table.add("Tile", tile);
  table.add("Range", range);
  table.add("OneHot", one_hot);
}

Axes named_axes(const Use& use, size_t input) {
  Axes axes = use.integers(input);
  for (int64_t& axis : axes) axis = normalize_axis(axis, use[0].rank());
  return axes;
}

Vals split(Use& use, const Val& whole, size_t axis_input) {
  const int64_t axis = named_axis(use, axis_input, whole.rank());
  Vals parts;
  Dim start = 0;
  for (size_t part = 0; part < use.output_count(); ++part) {
    const Dim size = use.output_dims(part)[axis];
    require_natural(use, size);
    parts.push_back(slice_axis(whole, axis, start, size));
    start = start + size;
  }
  return parts;
}

Vals unpack(Use& use) {
  const Val whole = use[0];
  const int axis = normalize_axis(use.attr<int64_t>("axis"), whole.rank());
  Vals parts;
  for (int64_t part = 0; part < whole.dims[axis].fixed(); ++part)
    parts.push_back(reshape(slice_axis(whole, axis, part, 1), use.output_dims()));
  return parts;
}

Val roll(Use& use) {
  Val x = use[0];
  const Val shifts = as_rows(convert(use[1], DType::kInt64), use[1].rank());
  int64_t entry = 0;
  for (const int64_t axis : named_axes(use, 2)) {
    const Val size = maximum(use.builder().size(x.dims[axis], shifts.dtype), 1);
    const Val places = use.builder().iota(shifts.dtype, {x.dims[axis]}, 0);
    x = take(x, (places + size - slice_axis(shifts, 0, entry++, 1) % size) % size, axis);
  }
  return x;
}

void add_rearrangements(Lowerings& table) {
  table.add("Transpose", [](Use& use) { return transpose(use[0], named_axes(use, 1)); });
  table.add("ReverseV2", [](Use& use) { return reverse(use[0], named_axes(use, 1)); });
  table.add("Roll", roll);
  table.add("Pack", [](Use& use) {
    return stack(first_inputs(use, use.input_count()),
                 normalize_axis(use.attr<int64_t>("axis"), use[0].rank() + 1));
  });
  table.add("Unpack", unpack);
  table.add("ConcatV2", [](Use& use) {
    const size_t parts = use.input_count() - 1;
    return concatenate(first_inputs(use, parts), named_axis(use, parts, use[0].rank()));
  });
  table.add("Split", [](Use& use) { return split(use, use[1], 0); });
  table.add("SplitV", [](Use& use) { return split(use, use[0], 2); });
}

Val pad_with_constant(Use& use) {
  const Val x = use[0];
  const Dims paddings = require_natural(use, use.sizes(1));
  std::array<Dims, 2> sides;
  for (size_t at = 0; at < paddings.size(); ++at) sides[at % 2].push_back(paddings[at]);
  return pad(x, use.input_count() > 2 ? use[2] : scalar_like(x, 0), sides[0], sides[1]);
}

/// How many elements at the edge the mirror does not show.
int64_t mirror_edge(const Use& use) { return use.attr<std::string>("mode") == "REFLECT" ? 1 : 0; }

Val mirrored(const Val& x, int64_t axis, Dim start, Dim size) {
  return reverse(slice_axis(x, axis, start, size), {axis});
}

Val mirror_pad(Use& use) {
  Val x = use[0];
  const Axes paddings = use.integers(1);
  const int64_t edge = mirror_edge(use);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = paddings[2 * axis];
    const int64_t after = paddings[2 * axis + 1];
    if (before + after == 0) continue;
    const Dim shown = x.dims[axis] - edge;
    require_natural(use, shown - std::max(before, after));
    x = concatenate({mirrored(x, axis, edge, before), x, mirrored(x, axis, shown - after, after)},
                    axis);
  }
  return x;
}

Val mirror_pad_gradient(Use& use) {
  Val x = widened(use[0]);
  const Axes paddings = use.integers(1);
  const int64_t edge = mirror_edge(use);
  const Dims none(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = paddings[2 * axis];
    const int64_t after = paddings[2 * axis + 1];
    if (before + after == 0) continue;
    const Dim size = x.dims[axis] - before - after;
    require_natural(use, size - edge - std::max(before, after));
    const auto folded = [&](Dim from, Dim count, Dim to) {
      return pad(mirrored(x, axis, from, count), scalar_like(x, 0), with_dim(none, axis, to),
                 with_dim(none, axis, size - to - count));
    };
    x = folded(0, before, edge) + slice_axis(x, axis, before, size) +
        folded(before + size, after, size - edge - after);
  }
  return convert(x, use.output_dtype());
}

}  // namespace

void add_layout_lowerings(Lowerings& table) {
  add_shapes(table);
  add_fills(table);
  add_rearrangements(table);
  table.add("Pad PadV2", pad_with_constant);
  table.add("MirrorPad", mirror_pad);
  table.add("MirrorPadGrad", mirror_pad_gradient);
}

}  // namespace hansa::xla
