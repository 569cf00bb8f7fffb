#include "hansa/backends/xla/tracing/traced.h"

namespace hansa::xla {
namespace {

/// No two variables have the same trials. None has one item, where broadcasting has other rules.
int64_t missing_in_trial(const Builder& builder, int variable, size_t trial) {
  const int64_t bound = builder.variables()[variable].first;
  const std::array<int64_t, kTrials> sizes = {bound, 2, 3 + variable, bound / 2 + 2,
                                              std::max<int64_t>(bound - 1, 5)};
  return bound - sizes[trial];
}

Dim fit(const Builder& builder, const std::array<int64_t, kTrials>& sizes) {
  if (std::ranges::count(sizes, sizes[0]) == kTrials) return sizes[0];
  for (int variable = std::ssize(builder.variables()) - 1; variable >= 0; --variable) {
    const auto missing = [&](size_t trial) { return missing_in_trial(builder, variable, trial); };
    const size_t telling = missing(1) != 0 ? 1 : 2;
    const int64_t slope = (sizes[0] - sizes[telling]) / missing(telling);
    bool fits = true;
    for (size_t trial = 1; trial < kTrials; ++trial)
      fits = fits && sizes[trial] == sizes[0] - slope * missing(trial);
    if (fits) return {sizes[0], slope, variable};
  }
  throw Unlowerable("a size is not linear in the size of the batch");
}

}  // namespace

TensorSpec spec_of(const Traced& value) {
  if (!value->known.empty()) return value->known[0].spec();
  return {value->val.dtype, bounds_of(value->val.dims)};
}

bool may_be(const Traced& value, const TensorSpec& declared) {
  auto [dtype, shape] = spec_of(value);
  for (int axis = 0; axis < value->val.rank(); ++axis) {
    if (value->val.dims[axis].is_padded()) shape = shape.with_dim(axis, kUnknown);
  }
  return dtype == declared.dtype && declared.shape.covers(shape);
}

void refuse_unknown(const Traced& value) {
  if (value->known.empty() && value->sources) throw ValuesWanted(*value->sources);
  throw Unlowerable("an input that must be fixed depends on the data");
}

Tensor known_value(const Traced& value) {
  const auto differs = [&](const Tensor& other) { return !identical(other, value->known[0]); };
  if (value->known.empty() || std::any_of(value->known.begin() + 1, value->known.end(), differs))
    refuse_unknown(value);
  return value->known[0];
}

Shape shape_in_trial(const Builder& builder, const Dims& dims, size_t trial) {
  Axes sizes;
  for (const Dim& dim : dims) {
    const int64_t missing = dim.is_padded() ? missing_in_trial(builder, dim.variable, trial) : 0;
    sizes.push_back(std::max<int64_t>(dim.bound - dim.slope * missing, 0));
  }
  return Shape(sizes);
}

Dims fit_dims(const Builder& builder, const std::function<Axes(size_t)>& in_trial) {
  std::vector<std::array<int64_t, kTrials>> axes;
  for (size_t trial = 0; trial < kTrials; ++trial) {
    const Axes sizes = in_trial(trial);
    if (trial == 0) axes.resize(sizes.size());
    if (sizes.size() != axes.size()) throw Unlowerable("a rank depends on the size of the batch");
    for (size_t axis = 0; axis < sizes.size(); ++axis) axes[axis][trial] = sizes[axis];
  }
  Dims dims;
  for (const auto& sizes : axes) dims.push_back(fit(builder, sizes));
  return dims;
}

Dims spelled_dims(const Builder& builder, const Traced& value) {
  if (value->known.empty()) refuse_unknown(value);
  return fit_dims(builder, [&](size_t trial) { return value->in_trial(trial).to_integers(); });
}

}  // namespace hansa::xla
