// Ops that read or write a regular part of an array.
#include "hansa/backends/xla/lowerings/arrays.h"
#include "hansa/ops/slicing.h"

namespace hansa::xla {
namespace {

/// `count` items of one axis, from `first` on. If `shift` is valid, it adds to `first`.
struct Cut {
  Dim first;
  Dim count;
  int64_t step = 1;
  bool backwards = false;
  Val shift;
};

/// A part of an array, with a cut for each axis.
class Part {
 public:
  Part(Dims whole, std::vector<Cut> cuts) : whole_(std::move(whole)), cuts_(std::move(cuts)) {}

  Dims counts() const {
    Dims dims;
    for (const Cut& cut : cuts_) dims.push_back(cut.count);
    return dims;
  }

  Val read(Val x) const {
    Dims firsts;
    Axes steps;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Cut& cut = cuts_[axis];
      if (cut.shift.is_valid()) x = dynamic_slice(x, axis, cut.shift, cut.count);
      firsts.push_back(cut.first);
      steps.push_back(cut.step);
    }
    return reverse(slice(x, firsts, counts(), steps), backward_axes());
  }

  /// An array like the whole, with `values` in the part and zeros around it.
  Val placed(const Val& values) const {
    Builder& builder = *values.builder;
    if (is_empty(values.dims)) return builder.full(values.dtype, whole_, 0);
    Dims low;
    Dims high;
    Axes gaps;
    for (size_t axis = 0; axis < cuts_.size(); ++axis) {
      const Cut& cut = cuts_[axis];
      const Dim end = cut.first + (cut.count - 1) * cut.step + 1;
      low.push_back(cut.first);
      high.push_back(cut.shift.is_valid() ? 0 : whole_[axis] - end);
      gaps.push_back(cut.step - 1);
    }
    Val x = reverse(reshape(values, counts()), backward_axes());
    x = pad(x, scalar_like(x, 0), low, high, gaps);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!cuts_[axis].shift.is_valid()) continue;
      const Val zeros = builder.full(x.dtype, with_dim(x.dims, axis, whole_[axis]), 0);
      x = dynamic_update(zeros, x, axis, cuts_[axis].shift);
    }
    return x;
  }

 private:
  Axes backward_axes() const {
    Axes axes;
    for (int64_t axis = 0; axis < std::ssize(cuts_); ++axis) {
      if (cuts_[axis].backwards) axes.push_back(axis);
    }
    return axes;
  }

  Dims whole_;
  std::vector<Cut> cuts_;
};

Cut fixed_cut(const internal::AxisSlice& slice) {
  if (slice.count == 0) return {};
  const int64_t last = slice.begin + (slice.count - 1) * slice.step;
  return {std::min(slice.begin, last), slice.count, std::abs(slice.step), slice.step < 0};
}

/// A strided slice of `whole`. Its bounds are the op's inputs 1 to 3.
class Strided {
 public:
  Strided(Use& use, Dims whole) : use_(use), whole_(std::move(whole)) {
    // Single indices may be computed, but the ends of a span settle the result's shape.
    const auto is_open = [&](const internal::AxisSlice& slice) {
      return slice.count == kUnknown && !has("shrink_axis_mask", slice);
    };
    for (const size_t side : {0, 1}) {
      if (use.is_known(side + 1)) ends_[side] = use.sizes(side + 1);
    }
    if (std::ranges::any_of(at_most().axes(), is_open)) ends_ = {use.sizes(1), use.sizes(2)};
  }

  /// The slice as it is when nothing is missing.
  internal::Slicing at_most() const {
    const Tensor steps = use_.known(3);
    std::array bounds = {TensorInfo{steps.dtype(), shape_of_input(1)},
                         TensorInfo{steps.dtype(), shape_of_input(2)}, TensorInfo::of(steps)};
    for (const size_t side : {0, 1}) {
      if (!ends_[side]) continue;
      Axes numbers;
      for (const Dim& end : *ends_[side]) numbers.push_back(end.bound);
      bounds[side].value = Tensor::vector(numbers);
    }
    return {bounds_of(whole_), bounds, use_.attrs()};
  }

  Part part() const {
    const internal::Slicing slicing = at_most();
    std::vector<Cut> cuts;
    for (const internal::AxisSlice& slice : slicing.axes())
      cuts.push_back(cut_of(slice, whole_[cuts.size()]));
    return {whole_, std::move(cuts)};
  }

 private:
  Shape shape_of_input(size_t input) const { return bounds_of(use_[input].dims); }

  bool has(std::string_view mask, const internal::AxisSlice& slice) const {
    return slice.entry && (use_.attr<int64_t>(mask) >> *slice.entry & 1) != 0;
  }

  Cut cut_of(const internal::AxisSlice& slice, Dim size) const {
    if (!slice.entry) return {0, size};
    const size_t entry = *slice.entry;
    if (has("shrink_axis_mask", slice)) {
      const bool is_fixed = ends_[0] && !(*ends_[0])[entry].is_padded() && !size.is_padded();
      return is_fixed ? fixed_cut(slice) : index_cut(item(use_[1], entry), size);
    }
    std::optional<Dim> begin;
    std::optional<Dim> end;
    if (!has("begin_mask", slice)) begin = (*ends_[0])[entry];
    if (!has("end_mask", slice)) end = (*ends_[1])[entry];
    if (!size.is_padded() && !begin.value_or(0).is_padded() && !end.value_or(0).is_padded())
      return fixed_cut(slice);
    if (!begin && !end && slice.step == -1) return {0, size, 1, true};
    if (slice.step != 1) throw Unlowerable("it takes strides along an axis whose size varies");
    const Dim first = begin ? place(*begin, size) : 0;
    const Dim count = (end ? place(*end, size) : size) - first;
    require_natural(use_, count);
    return {first, count};
  }

  Cut index_cut(const Val& given, Dim size) const {
    require_natural(use_, size.bound - 1);
    Val index = as_signed(given);
    index = select(index < 0, index + use_.builder().size(size, index.dtype), index);
    use_.require(is_below(index, size));
    return {.count = 1, .shift = index};
  }

  /// Where an end of a span lies. Its sign, and whether it is clamped, must not change with
  /// padding.
  Dim place(Dim end, Dim size) const {
    if (end == 0 || end == size) return end;
    const Dim at = end.bound < 0 ? end + size : end;
    require_natural(use_, end.bound < 0 ? Dim(-1) - end : end);
    if (at.bound <= 0 && at.slope >= 0) return 0;
    if (at.bound >= size.bound && at.slope <= size.slope) return size;
    require_natural(use_, Dims{at, size - at});
    return at;
  }

  Use& use_;
  Dims whole_;
  /// `begin` and `end`, unless they are computed.
  std::array<std::optional<Dims>, 2> ends_;
};

Val strided_slice(Use& use) {
  const Val x = use[0];
  return reshape(Strided(use, x.dims).part().read(x), use.output_dims());
}

Val strided_slice_gradient(Use& use) { return Strided(use, use.sizes(0)).part().placed(use[4]); }

/// The value is broadcast to the slice.
Vals assign_slice(Use& use) {
  const Val old = use.read(0);
  const Strided strided(use, old.dims);
  const Dims dims = dims_of(strided.at_most().shape());
  const Val given = use[4];
  if (given.dtype != old.dtype || given.rank() > std::ssize(dims))
    throw Unlowerable("the value does not fit the variable");
  const Part part = strided.part();
  const Val inside = part.placed(use.builder().full(DType::kBool, dims, 1));
  use.write(0, select(inside, part.placed(broadcast_to(given, dims)), old));
  return {};
}

/// Where a `Slice` begins, unless that is left to run time.
std::optional<Dims> fixed_firsts(const Use& use, const Dims& counts) {
  if (!use.is_known(1) && std::ranges::count(counts, Dim(-1)) == 0) return std::nullopt;
  try {
    return use.sizes(1);
  } catch (const Unlowerable&) {
    return std::nullopt;
  }
}

/// A count of -1 takes the rest of its axis, which must be all of it if the start is computed.
Val plain_slice(Use& use) {
  const Val x = use[0];
  const Dims counts = use.sizes(2);
  const std::optional<Dims> firsts = fixed_firsts(use, counts);
  std::vector<Cut> cuts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.dims[axis];
    Cut& cut = cuts.emplace_back(Cut{firsts ? (*firsts)[axis] : 0, counts[axis]});
    if (cut.count == -1) cut.count = size - cut.first;
    if (!firsts) {
      const Val shift = item(use[1], axis);
      use.require(is_below(shift, size - cut.count + 1));
      if (cut.count != size) cut.shift = shift;
    } else {
      require_natural(use, Dims{cut.first, cut.count, size - cut.first - cut.count});
    }
  }
  return Part(x.dims, std::move(cuts)).read(x);
}

}  // namespace

void add_slice_lowerings(Lowerings& table) {
  table.add("Slice", plain_slice);
  table.add("StridedSlice", strided_slice);
  table.add("StridedSliceGrad", strided_slice_gradient);
  table.add("ResourceStridedSliceAssign", assign_slice);
}

}  // namespace hansa::xla
