#include "hansa/ops/slicing.h"

namespace hansa::internal {
namespace {

/// One item between the brackets of `x[...]`. A number that is not set is not known yet.
struct Item {
  bool is_ellipsis, is_new_axis, is_index, open_begin, open_end;
  std::optional<int64_t> begin, end, step;
};

/// Nothing if not even their number is known.
std::optional<std::vector<Item>> read_items(std::span<const TensorInfo> bounds,
                                            const Attrs& masks) {
  std::optional<Shape> common = Shape{kUnknown};
  for (const TensorInfo& bound : bounds) common = common ? common->merge(bound.shape) : common;
  if (!common || !is_integer(bounds[0].dtype)) {
    throw ValueError("begin, end and strides must be integer vectors of one length, got {}, {}, {}",
                     bounds[0].spec(), bounds[1].spec(), bounds[2].spec());
  }
  const int64_t length = (*common)[0];
  if (length == kUnknown) return std::nullopt;
  constexpr int kMaskBits = 32;
  if (length >= kMaskBits) throw ValueError("a slice has {} items; the most is 31", length);

  std::vector<Item> items(length);
  for (const auto& [mask, flag] :
       {std::pair("ellipsis_mask", &Item::is_ellipsis),
        std::pair("new_axis_mask", &Item::is_new_axis),
        std::pair("shrink_axis_mask", &Item::is_index), std::pair("begin_mask", &Item::open_begin),
        std::pair("end_mask", &Item::open_end)}) {
    for (int64_t index = 0; index < length; ++index)
      items[index].*flag = (get_attr<int64_t>(masks, mask) >> index & 1) != 0;
  }
  const std::array numbers = {&Item::begin, &Item::end, &Item::step};
  for (size_t which = 0; which < numbers.size(); ++which) {
    if (!bounds[which].value.is_valid()) continue;
    const std::vector<int64_t> values = bounds[which].value.to_integers();
    for (int64_t index = 0; index < length; ++index) items[index].*numbers[which] = values[index];
  }
  return items;
}

AxisSlice pick(const Item& item, int64_t size) {
  if (item.step && *item.step <= 0) throw ValueError("an index needs a positive stride");
  if (!item.begin || size == kUnknown) return {};
  if (*item.begin < -size || *item.begin >= size) {
    throw ValueError("the index {} is out of range for a dimension of size {}", *item.begin, size);
  }
  return {*item.begin < 0 ? *item.begin + size : *item.begin, 1, 1};
}

AxisSlice span_of(const Item& item, int64_t size) {
  if (item.step == 0) throw ValueError("a stride must not be zero");
  if (size == kUnknown || !item.step || !(item.begin || item.open_begin) ||
      !(item.end || item.open_end))
    return {};
  // No longer step selects anything else, and this one cannot overflow.
  const int64_t longest = std::max<int64_t>(size, 1);
  const int64_t step = std::clamp(*item.step, -longest, longest);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto place = [&](int64_t at) {
    return std::clamp(at < 0 ? at + size : at, lowest, highest);
  };
  const int64_t begin = !item.open_begin ? place(*item.begin) : step > 0 ? lowest : highest;
  const int64_t end = !item.open_end ? place(*item.end) : step > 0 ? highest : lowest;
  const int64_t distance = step > 0 ? end - begin : begin - end;
  return {begin, step, distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1};
}

Shape counts_of(const std::vector<AxisSlice>& axes) {
  std::vector<int64_t> counts;
  counts.reserve(axes.size());
  for (const AxisSlice& axis : axes) counts.push_back(axis.count);
  return Shape(counts);
}

}  // namespace

Attrs slice_masks() {
  return {{"begin_mask", 0},
          {"end_mask", 0},
          {"ellipsis_mask", 0},
          {"new_axis_mask", 0},
          {"shrink_axis_mask", 0}};
}

Slicing::Slicing(Shape whole, std::vector<AxisSlice> axes)
    : whole_(std::move(whole)), axes_(std::move(axes)), shape_(counts_of(axes_)) {}

Slicing::Slicing(Shape whole, std::span<const TensorInfo> bounds, const Attrs& masks)
    : whole_(std::move(whole)) {
  auto items = read_items(bounds, masks);
  if (!items || !whole_.has_rank()) return;
  const int64_t ellipses = std::ranges::count_if(*items, &Item::is_ellipsis);
  // TensorFlow counts the bits past the last item too.
  const auto mask = static_cast<uint32_t>(get_attr<int64_t>(masks, "ellipsis_mask"));
  if ((mask & (mask - 1)) != 0) throw ValueError("a slice can have only one ellipsis");
  if (ellipses == 0) items->push_back({.is_ellipsis = true});
  const int64_t named = std::ranges::count_if(
      *items, [](const Item& item) { return !item.is_ellipsis && !item.is_new_axis; });
  if (named > whole_.rank()) {
    throw ValueError("the slice has {} indices, but the shape is {}", named, whole_);
  }
  std::vector<int64_t> dims;
  const auto next_size = [&] { return whole_.dims()[axes_.size()]; };
  for (const Item& item : *items) {
    if (item.is_ellipsis) {
      for (int64_t left = whole_.rank() - named; left > 0; --left)
        dims.push_back(axes_.emplace_back(AxisSlice{0, 1, next_size()}).count);
    } else if (item.is_new_axis) {
      dims.push_back(1);
    } else {
      axes_.push_back((item.is_index ? pick : span_of)(item, next_size()));
      axes_.back().entry = &item - items->data();
      if (!item.is_index) dims.push_back(axes_.back().count);
    }
  }
  shape_ = Shape(dims);
}

std::pair<StridedWalk, int64_t> Slicing::walk() const {
  const Shape counts = counts_of(axes_);
  HANSA_CHECK(counts.is_static() && counts.rank() == whole_.rank());
  Strides strides = dense_strides(whole_);
  int64_t first = 0;
  for (size_t axis = 0; axis < axes_.size() && counts.elements() > 0; ++axis) {
    first += axes_[axis].begin * strides[axis];
    strides[axis] *= axes_[axis].step;
  }
  return {StridedWalk(counts, {strides}), first};
}

std::function<void(const Tensor&, Tensor&)> Slicing::reader() const {
  return [way = walk()](const Tensor& whole, Tensor& part) {
    strided_copy(way.first, whole, way.second, part);
  };
}

std::function<void(const Tensor&, Tensor&)> Slicing::writer() const {
  return [way = walk()](const Tensor& part, Tensor& whole) {
    const int64_t stride = way.first.run_stride(0);
    const size_t length = way.first.run_length();
    const size_t stretch = stride == 1 ? length : 1;
    way.first.for_each_run([&](size_t position, const StridedWalk::Offsets& offsets) {
      int64_t target = way.second + offsets[0];
      for (size_t done = 0; done < length; done += stretch, target += stride)
        copy_elements(part, position + done, whole, target, stretch);
    });
  };
}

}  // namespace hansa::internal
