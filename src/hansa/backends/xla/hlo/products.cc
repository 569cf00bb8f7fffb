// Products and convolutions. Stacked clients become a batch axis of one, and groups of the other.
#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {
namespace {

// A GPU would otherwise round float32 operands to TF32.
constexpr const char* kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

void add_free_dims(Dims& dims, const Val& x, const Axes& contracted, const Axes& batch) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(contracted, axis) + std::ranges::count(batch, axis) == 0)
      dims.push_back(x.dims[axis]);
  }
}

Val moved(const Val& x, int64_t from, int64_t to) {
  Axes order = axes_from(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

/// The clients one after another along `axis`, and back.
Val merge_clients(const Val& x, int64_t axis) {
  Dims dims = x.dims;
  dims[axis] = dims[axis] * x.builder->clients();
  return reshape(moved(unstacked(x), 0, axis), dims);
}

Val split_clients(const Val& x, int64_t axis) {
  Dims dims = x.dims;
  dims[axis] = dims[axis] / x.builder->clients();
  dims.insert(dims.begin() + axis, x.builder->clients());
  return restacked(moved(reshape(x, dims), axis, 0));
}

/// For operands with no padding.
Val convolve_to(const Dims& dims, const Val& images, const Val& filter, const Window& window,
                int64_t feature_groups, int64_t batch_groups) {
  const int64_t clients = images.builder->clients();
  const int64_t last = images.rank() - 1;
  if (images.stacked || filter.stacked) {
    const int64_t axis = filter.stacked || batch_groups > 1 ? last : 0;
    Dims all = dims;
    all[axis] = all[axis] * clients;
    if (axis == last) (batch_groups > 1 ? batch_groups : feature_groups) *= clients;
    return split_clients(convolve_to(all, merge_clients(images, batch_groups > 1 ? 0 : axis),
                                     axis == last ? merge_clients(filter, last) : filter, window,
                                     feature_groups, batch_groups),
                         axis);
  }
  const Val spatial{.dims = Dims(last - 1)};
  return images.builder->emit(
      "convolution", {images, filter}, {shaped(images, dims)},
      fmt::format("dimension_numbers = #stablehlo.conv<[b, {0}, f]x[{0}, i, o]->[b, {0}, f]>, "
                  "window_strides = {1}, padding = {2}, lhs_dilation = {3}, rhs_dilation = {4}, "
                  "feature_group_count = {5} : i64, batch_group_count = {6} : i64, {7}",
                  join(axes_from(0, last - 1)), array_text(per_axis(spatial, window.strides, 1)),
                  padding_text(per_axis(spatial, window.low, 0), per_axis(spatial, window.high, 0)),
                  array_text(per_axis(spatial, window.input_dilation, 1)),
                  array_text(per_axis(spatial, window.window_dilation, 1)), feature_groups,
                  batch_groups, kFullPrecision))[0];
}

}  // namespace

Val dot(const Val& a, const Val& b, const DotAxes& axes) {
  const Val left = masked(a, axes.contract_a, scalar_like(a, 0));
  const Val right = masked(b, axes.contract_b, scalar_like(b, 0));
  Axes batch_a = placed(left, axes.batch_a);
  Axes batch_b = placed(right, axes.batch_b);
  Dims dims;
  for (const int64_t axis : axes.batch_a) dims.push_back(a.dims[axis]);
  int64_t clients_axis = std::ssize(dims);
  add_free_dims(dims, a, axes.contract_a, axes.batch_a);
  if (right.stacked) clients_axis = left.stacked ? 0 : std::ssize(dims);
  add_free_dims(dims, b, axes.contract_b, axes.batch_b);
  if (left.stacked && right.stacked) {
    batch_a.insert(batch_a.begin(), 0);
    batch_b.insert(batch_b.begin(), 0);
  }
  const bool is_stacked = left.stacked || right.stacked;
  if (is_stacked) dims.insert(dims.begin() + clients_axis, a.builder->clients());
  Val result = a.builder->emit(
      "dot_general", {left, right}, {{.dtype = a.dtype, .dims = dims}},
      fmt::format("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{}], "
                  "rhs_batching_dimensions = [{}], lhs_contracting_dimensions = [{}], "
                  "rhs_contracting_dimensions = [{}]>, {}",
                  join(batch_a), join(batch_b), join(placed(left, axes.contract_a)),
                  join(placed(right, axes.contract_b)), kFullPrecision))[0];
  if (is_stacked) result = restacked(moved(result, clients_axis, 0));
  a.builder->count_memory(result);
  return result;
}

Val convolve(const Val& images, const Val& filter, const Window& window, int64_t feature_groups,
             int64_t batch_groups) {
  const int last = images.rank() - 1;
  Dims dims = {batch_groups > 1 ? images.dims[0].fixed() / batch_groups : images.dims[0]};
  for (int axis = 1; axis < last; ++axis) {
    dims.push_back(
        window_count(images.dims[axis].fixed(), filter.dims[axis - 1].fixed(), window, axis - 1));
  }
  dims.push_back(feature_groups * batch_groups > 1 ? filter.dims[last].fixed() : filter.dims[last]);
  if (feature_groups > 1) images.dims[last].fixed();
  if (is_empty(dims) || is_empty(images.dims) || is_empty(filter.dims))
    return images.builder->full(images.dtype, dims, 0);
  const Val zero = scalar_like(images, 0);
  const Val result = convolve_to(dims_of(bounds_of(dims)), as_stored(masked(images, {last}, zero)),
                                 as_stored(masked(filter, {last - 1}, zero)), window,
                                 feature_groups, batch_groups);
  images.builder->count_memory(result);
  return relabelled(result, dims);
}

}  // namespace hansa::xla
