// Ops that search for values, or count them.
#include <bit>
#include <cmath>

#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

constexpr auto kOrderedTypes = kRealTypes + TypeSet<bool, std::string>();
bool is_ordered(DType dtype) { return is_in(kOrderedTypes, dtype); }

void check_index_output(const OpCall& call, size_t output) {
  const DType dtype = call.outputs[output].dtype;
  if (dtype != DType::kInt32 && dtype != DType::kInt64)
    throw TypeError("output {} must be int32 or int64, not {}", output, dtype);
}

void infer_bound(const OpCall& call) {
  check_index_output(call, 0);
  const Shape values = call.shape_of_rank(1, 2);
  if (!call.shape_of_rank(0, 2).merge({values[0], kUnknown})) {
    throw ValueError("the sorted inputs and the values must have as many rows, got {} and {}",
                     call.shape(0), values);
  }
  call.outputs[0].shape = values;
}

template <typename T>
void find_bounds(bool upper, const KernelContext& c) {
  const int64_t length = c.input(0).shape()[1];
  const int64_t queries = c.input(1).shape()[1];
  for (int64_t at = 0; at < std::ssize(c.input(1)); ++at) {
    const T* row = c.in<T>(0) + at / queries * length;
    const T& value = c.in<T>(1)[at];
    const T* bound = std::partition_point(row, row + length, [&](const T& entry) {
      return upper ? !(value < entry) : entry < value;
    });
    set_index(c.output(), at, bound - row);
  }
}

OpDef bound_op(bool upper) {
  return {.defaults = {{"out_type", DType::kInt32}},
          .accepts = is_ordered,
          .infer = infer_bound,
          .prepare = [upper](const OpCall& call) -> Kernel {
            const auto run = dispatch(kOrderedTypes, call.dtype(0),
                                      []<typename T>() { return &find_bounds<T>; });
            return {[=](const KernelContext& c) { run(upper, c); }};
          },
          .gradient = no_gradient};
}

/// The axis whose slices are compared, if it is known. With none named, the input is a vector.
std::optional<int> unique_axis(const OpCall& call) {
  if (call.inputs.size() > 1) {
    check_indices(call, 1);
    if (call.shape_of_rank(1, 1)[0] > 1)
      throw ValueError("at most one axis may be named, got {}", call.shape(1)[0]);
    const auto axes = call.integers(1);
    if (!axes || !call.shape(0).has_rank()) return std::nullopt;
    if (!axes->empty()) return normalize_axis(axes->front(), call.shape(0).rank());
  }
  call.shape_of_rank(0, 1);
  return 0;
}

void infer_unique(const OpCall& call) {
  check_index_output(call, 1);
  for (TensorInfo& output : call.outputs.subspan(1)) output.shape = {kUnknown};
  if (const auto axis = unique_axis(call)) {
    const Shape shape = call.shape(0).has_rank() ? call.shape(0) : Shape{kUnknown};
    call.outputs[0].shape = shape.with_dim(*axis, kUnknown);
    call.outputs[1].shape = {shape[*axis]};
  }
}

/// Hashes and compares slices along one axis, as numbers: the two zeros are equal, and no NaN is.
class SliceKeys {
 public:
  SliceKeys(const Tensor& tensor, const AxisView& view) : data_(tensor.raw()), view_(view) {
    dispatch(kOrderedTypes, tensor.dtype(), [&]<typename T>() {
      hash_ = [](const void* data, int64_t at) -> uint64_t {
        return std::hash<Arithmetic<T>>()(static_cast<const T*>(data)[at]);
      };
      equal_ = [](const void* data, int64_t a, int64_t b) -> bool {
        return static_cast<const T*>(data)[a] == static_cast<const T*>(data)[b];
      };
    });
  }

  /// Its high bits are well mixed.
  uint64_t hash(int64_t slice) const {
    uint64_t hash = 0;
    all_of([&](int64_t at) {
      hash = (std::rotl(hash, 23) ^ hash_(data_, at + slice * view_.inner)) * 0x9e3779b97f4a7c15;
      return true;
    });
    return hash;
  }
  bool equal(int64_t a, int64_t b) const {
    return all_of(
        [&](int64_t at) { return equal_(data_, at + a * view_.inner, at + b * view_.inner); });
  }

 private:
  /// Over the positions of the first slice.
  template <typename Test>
  bool all_of(const Test& test) const {
    for (int64_t row = 0; row < view_.outer; ++row) {
      for (int64_t column = 0; column < view_.inner; ++column) {
        if (!test(row * view_.length * view_.inner + column)) return false;
      }
    }
    return true;
  }

  const void* data_;
  AxisView view_;
  uint64_t (*hash_)(const void*, int64_t) = nullptr;
  bool (*equal_)(const void*, int64_t, int64_t) = nullptr;
};

/// The distinct slices come in the order in which they first appear.
void unique(const OpCall& call, const KernelContext& c) {
  const Tensor& x = c.input(0);
  const int axis = *unique_axis(call);
  const AxisView view(x.shape(), axis);
  const SliceKeys keys(x, view);
  c.output(1) = Tensor(call.outputs[1].dtype, {view.length});
  const auto bits =
      static_cast<int>(std::bit_width(std::max<uint64_t>(x.size() == 0 ? 1 : view.length, 1)) + 1);
  std::vector<int64_t> table(size_t{1} << bits, -1);
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  for (int64_t slice = 0; slice < view.length; ++slice) {
    size_t slot = keys.hash(slice) >> (64 - bits);
    while (table[slot] >= 0 && !keys.equal(firsts[table[slot]], slice))
      slot = (slot + 1) & (table.size() - 1);
    int64_t id = table[slot];
    if (id < 0) {
      id = std::ssize(firsts);
      firsts.push_back(slice);
      counts.push_back(0);
      // NaNs match nothing, and would only pile up in one place.
      if (keys.equal(slice, slice)) table[slot] = id;
    }
    ++counts[id];
    set_index(c.output(1), slice, id);
  }
  c.output(0) = Tensor(x.dtype(), x.shape().with_dim(axis, std::ssize(firsts)));
  for (int64_t row = 0, done = 0; row < view.outer; ++row) {
    for (const int64_t slice : firsts)
      copy_elements(x, (row * view.length + slice) * view.inner, c.output(0), done++ * view.inner,
                    view.inner);
  }
  if (c.outputs.size() > 2)
    c.output(2) = integer_tensor(call.outputs[2].dtype, {std::ssize(counts)}, counts);
}

/// With `by_rows`, each row of a matrix is counted apart.
void infer_bincount(const OpCall& call, bool by_rows) {
  check_indices(call, 0);
  const Shape& values = call.shape(0);
  const Shape& weights = call.shape(2);
  const auto bins = scalar_integer(call, 1);
  if (bins && *bins < 0) throw ValueError("the size cannot be negative, got {}", *bins);
  if (weights.elements() > 0 && !weights.merge(values)) {
    throw ValueError("the weights must be empty or have the shape {}, got {}", values, weights);
  }
  if (by_rows && values.rank() > 2) throw ValueError("the rank must be at most 2, got {}", values);
  if (by_rows && !values.has_rank()) return;
  const Shape rows = by_rows && values.rank() == 2 ? values.slice(0, 1) : Shape();
  call.outputs[0].shape = rows.concat({bins.value_or(kUnknown)});
}

/// Values past the last bin are dropped.
Kernel bincount_kernel(const OpCall& call, bool binary) {
  const Shape& shape = call.outputs[0].shape;
  const bool weighted = !binary && call.shape(2).elements() > 0;
  return {[weighted, bins = shape[-1], one = Tensor::full(call.dtype(2), {}, 1),
           per_row = shape.rank() == 2 ? call.shape(0)[1] : call.shape(0).elements(),
           loop = RowLoop(binary ? Combine::kAssign : Combine::kAdd, call.dtype(2))](
              const KernelContext& c) {
    fill_zeros(c.output());
    const Indices values(c.input(0));
    for (int64_t at = 0; at < values.size(); ++at) {
      if (values[at] >= bins) continue;
      loop(weighted ? c.input(2) : one, weighted ? at : 0, c.output(),
           at / per_row * bins + values.below(bins, at), 1);
    }
  }};
}

void infer_histogram(const OpCall& call) {
  check_index_output(call, 0);
  if (!call.shape(1).merge({2})) {
    throw ValueError("the range must be two numbers, got the shape {}", call.shape(1));
  }
  const auto bins = scalar_integer(call, 2);
  if (bins && *bins <= 0) throw ValueError("nbins must be positive, got {}", *bins);
  call.outputs[0].shape = {bins.value_or(kUnknown)};
}

/// Values outside the range fall in the first bin or the last.
void histogram(const KernelContext& c) {
  const auto read = dispatch(kRealTypes, c.input(0).dtype(), []<typename T>() {
    return +[](const Tensor& from, size_t at) { return static_cast<double>(from.data<T>()[at]); };
  });
  const double low = read(c.input(1), 0);
  const double high = read(c.input(1), 1);
  if (!(low < high)) throw ExecutionError("the range {} must rise", c.input(1));
  const auto bins = static_cast<double>(c.output().size());
  const double step = high / bins - low / bins;
  fill_zeros(c.output());
  const Indices counts(c.output());
  for (size_t at = 0; at < c.input(0).size(); ++at) {
    const double value = read(c.input(0), at);
    if (std::isnan(value)) throw ExecutionError("the value at position {} is NaN", at);
    const double place = (value - low) / step;
    const int64_t bin = place > 0 ? static_cast<int64_t>(std::min(place, bins - 1)) : 0;
    set_index(c.output(), bin, counts[bin] + 1);
  }
}

}  // namespace

void register_search_ops(OpRegistry& ops) {
  ops.add("LowerBound(sorted_inputs: T, values: T) -> (output: out_type)", bound_op(false));
  ops.add("UpperBound(sorted_inputs: T, values: T) -> (output: out_type)", bound_op(true));
  for (const char* signature :
       {"Unique(x: T) -> (y: T, idx: out_idx)",
        "UniqueV2(x: T, axis: Taxis) -> (y: T, idx: out_idx)",
        "UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx)",
        "UniqueWithCountsV2(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx)"}) {
    ops.add(signature, sized_by_data({.defaults = {{"out_idx", DType::kInt32}},
                                      .accepts = is_ordered,
                                      .infer = infer_unique},
                                     unique));
  }
  ops.add("Bincount(arr: int32, size: int32, weights: T) -> (bins: T)",
          {.accepts = is_numeric,
           .value_inputs = {1},
           .infer = [](const OpCall& call) { infer_bincount(call, false); },
           .prepare = [](const OpCall& call) { return bincount_kernel(call, false); }});
  ops.add("DenseBincount(input: Tidx, size: Tidx, weights: T) -> (output: T)",
          {.defaults = {{"binary_output", false}},
           .accepts = is_numeric,
           .value_inputs = {1},
           .infer = [](const OpCall& call) { infer_bincount(call, true); },
           .prepare =
               [](const OpCall& call) {
                 return bincount_kernel(call, call.attr<bool>("binary_output"));
               }});
  ops.add("HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype)",
          {.defaults = {{"dtype", DType::kInt32}},
           .accepts = is_real,
           .value_inputs = {2},
           .infer = infer_histogram,
           .prepare = [](const OpCall&) { return Kernel{histogram}; },
           .gradient = no_gradient});
}

}  // namespace hansa::internal
