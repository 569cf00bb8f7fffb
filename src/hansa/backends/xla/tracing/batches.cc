#include "hansa/backends/xla/tracing/batches.h"

namespace hansa::xla {
namespace {

/// `moves` has each image's shifts down and right, and whether it flips.
Val moved(Val images, const Val& moves, int height_axis) {
  const auto column = [&](int64_t index) { return slice_axis(moves, 1, index, 1); };
  for (const int side : {0, 1}) {
    const int axis = height_axis + side;
    const auto size = static_cast<double>(images.dims[axis].bound);
    Val from = images.builder->iota(DType::kInt32, {images.dims[axis]}, 0);
    if (side == 1) from = select(equal(column(2), 1), size - 1 - from, from);
    from = from + column(side);
    images = select(broadcast((from >= 0) & (from < size), images.dims, {0, axis}),
                    take(images, from, axis, 1), scalar_like(images, 0));
  }
  return images;
}

Traceds batch_at(const Batches& batches, const Val& index) {
  const Val place = batches.first + index;
  Val rows = take(batches.rows, place);
  if (batches.has_short_batches) {
    const Val present = reduce_all(Reduction::kSum, convert(rows >= 0, DType::kInt32));
    rows = relabelled(rows, {rows.builder->padded(maximum(present, 1), rows.dims[0].bound)});
  }
  Traceds element;
  for (const Batches::Component& component : batches.components) {
    Val values = take(component.values, rows);
    if (component.divisor) values = convert(values, DType::kFloat32) / *component.divisor;
    if (component.height_axis) {
      values = moved(values, relabelled(take(batches.moves, place), {rows.dims[0], 3}),
                     *component.height_axis);
    }
    rows.builder->count_memory(values);
    element.push_back(traced(values));
  }
  return element;
}

}  // namespace

Traceds fold_batches(Tracer& tracer, const Traceds& inputs, size_t carried,
                     const Tracer::Step& step) {
  const auto& batches = object_of<Batches>(inputs[0]);
  const auto captured = inputs.begin() + 1 + static_cast<int64_t>(carried);
  Traceds state(inputs.begin() + 1, captured);
  if (!batches.count.is_valid()) return state;
  return tracer.repeat(batches.count, state, [&](const Val& index, Traceds arguments) {
    std::ranges::move(batch_at(batches, index), std::back_inserter(arguments));
    arguments.insert(arguments.end(), captured, inputs.end());
    return step(index, arguments);
  });
}

}  // namespace hansa::xla
