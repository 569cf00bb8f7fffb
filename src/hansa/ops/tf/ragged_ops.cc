// Ops on ragged tensors, which are flat values and, for each ragged axis, where its rows start.
#include <cmath>

#include "hansa/base/limits.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Splits = std::vector<int64_t>;

void check_count(long double count) {
  if (count <= static_cast<long double>(limits::kTensorBytes) / sizeof(int64_t)) return;
  throw LimitError("a ragged tensor cannot have {:.0f} rows or values", count);
}

template <typename T>
void ranges(const KernelContext& c, int64_t rows, DType splits_dtype) {
  const auto given = [&](size_t input, int64_t row) {
    return c.in<T>(input)[c.input(input).rank() == 0 ? 0 : row];
  };
  // A long double holds any int64, and any difference of two, exactly.
  using Exact = std::conditional_t<std::is_integral_v<T>, long double, T>;
  Splits splits = {0};
  for (int64_t row = 0; row < rows; ++row) {
    if (given(2, row) == 0) throw ExecutionError("the step of row {} is zero", row);
    const Exact length = static_cast<Exact>(given(1, row)) - static_cast<Exact>(given(0, row));
    const long double count = std::max<Exact>(std::ceil(length / given(2, row)), 0);
    check_count(count + splits.back());
    splits.push_back(splits.back() + static_cast<int64_t>(count));
  }
  c.output(0) = integer_tensor(splits_dtype, {rows + 1}, splits);
  c.output(1) = Tensor(c.input(0).dtype(), {splits.back()});
  for (int64_t row = 0; row < rows; ++row) {
    T* out = c.out<T>(1);
    for (int64_t at = splits[row]; at < splits[row + 1]; ++at)
      out[at] = at == splits[row] ? given(0, row) : out[at - 1] + given(2, row);
  }
}

int64_t count_ranges(const OpCall& call) {
  Shape rows = Shape::unknown_dims(1);
  bool all_scalars = true;
  for (const TensorInfo& input : call.inputs) {
    if (input.shape.is_scalar()) continue;
    all_scalars = false;
    const auto merged = rows.merge(input.shape);
    if (!merged) throw ValueError("expected scalars or vectors of one size, got {}", input.shape);
    if (input.shape.has_rank()) rows = *merged;
  }
  return all_scalars ? 1 : rows[0];
}

void infer_ranges(const OpCall& call) {
  count_ranges(call);
  for (TensorInfo& output : call.outputs) output.shape = Shape::unknown_dims(1);
}

void run_ranges(const OpCall& call, const KernelContext& c) {
  const DType dtype = call.dtype(0);
  const auto run = dtype == DType::kInt32     ? ranges<int32_t>
                   : dtype == DType::kInt64   ? ranges<int64_t>
                   : dtype == DType::kFloat32 ? ranges<float>
                                              : ranges<double>;
  run(c, count_ranges(call), call.attr<DType>("Tsplits"));
}

Splits splits_from_row_ids(const Tensor& row_ids, int64_t rows) {
  check_count(rows);
  const Indices ids(row_ids);
  Splits splits(rows + 1);
  for (int64_t at = 0; at < ids.size(); ++at) {
    if (at > 0 && ids[at] < ids[at - 1]) throw ExecutionError("the rows' ids are not sorted");
    ++splits[ids.below(rows, at) + 1];
  }
  for (int64_t row = 0; row < rows; ++row) splits[row + 1] += splits[row];
  return splits;
}

/// For each ragged axis, from the outermost on. Each fits the next, and the last fits the values.
std::vector<Splits> read_partitions(const OpCall& call, const KernelContext& c) {
  const std::vector<std::string>& kinds = call.attr<AttrList>("row_partition_types").strings;
  if (kinds.size() + 3 != c.inputs.size())
    throw ValueError("expected {} partition types, got {}", c.inputs.size() - 3, kinds.size());
  std::vector<Splits> levels;
  int64_t rows = kUnknown;
  for (size_t index = 0; index < kinds.size(); ++index) {
    check_indices(call, index + 3);
    const Tensor& partition = c.input(index + 3);
    if (kinds[index] == "FIRST_DIM_SIZE" && index == 0 && partition.size() == 1) {
      rows = Indices(partition)[0];
      continue;
    }
    const bool by_ids = kinds[index] == "VALUE_ROWIDS" && rows >= 0;
    Splits splits = by_ids ? splits_from_row_ids(partition, rows) : partition.to_integers();
    if ((!by_ids && kinds[index] != "ROW_SPLITS") || splits.empty() || splits[0] != 0 ||
        !std::ranges::is_sorted(splits) || (index > 0 && std::ssize(splits) - 1 != rows)) {
      throw ExecutionError("partition {}, {} of type {}, does not divide values into rows", index,
                           partition, kinds[index]);
    }
    rows = levels.emplace_back(std::move(splits)).back();
  }
  if (levels.empty() || c.input(1).rank() == 0 || c.input(1).shape()[0] != rows)
    throw ExecutionError("the partitions do not fit values of shape {}", c.input(1).shape());
  return levels;
}

/// The least shape that holds every row, but for the sizes that `wanted` gives.
Shape dense_shape(const std::vector<Splits>& levels, const Shape& inner, const Tensor& wanted) {
  std::vector<int64_t> dims = {std::ssize(levels[0]) - 1};
  for (const Splits& splits : levels) {
    int64_t& longest = dims.emplace_back();
    for (size_t row = 1; row < splits.size(); ++row)
      longest = std::max(longest, splits[row] - splits[row - 1]);
  }
  for (const int64_t size : inner.dims()) dims.push_back(size);
  if (wanted.rank() == 0) return Shape(dims);
  const std::vector<int64_t> sizes = wanted.to_integers();
  for (size_t axis = 0; axis < std::max(sizes.size(), dims.size()); ++axis) {
    if (sizes.size() != dims.size() ||
        (axis > levels.size() && sizes[axis] >= 0 && sizes[axis] != dims[axis])) {
      throw ExecutionError("a ragged tensor within [{}] cannot have the shape {}", join(dims, ","),
                           wanted);
    }
    if (sizes[axis] >= 0) dims[axis] = sizes[axis];
  }
  return Shape(dims);
}

void fill_with_default(Tensor& dense, const Tensor& value, const Shape& inner) {
  const int missing = inner.rank() - value.rank();
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (missing >= 0 && (value.shape()[axis] == 1 || value.shape()[axis] == inner[missing + axis]))
      continue;
    throw ExecutionError("a default of shape {} does not fill {}", value.shape(), inner);
  }
  if (value.size() == 1) return fill_with(dense, value);
  for (int64_t at = 0; at < std::ssize(dense); ++at) {
    int64_t source = 0;
    int64_t rest = at;
    int64_t stride = 1;
    for (int axis = value.rank() - 1; axis >= 0; --axis) {
      source += rest % value.shape()[axis] * stride;
      rest /= inner[missing + axis];
      stride *= value.shape()[axis];
    }
    copy_elements(value, source, dense, at, 1);
  }
}

/// Copies the rows from `first` to `end` of one level, as far as they fit, to `dense` at `offset`.
void copy_rows(std::span<const Splits> levels, int64_t first, int64_t end, const Tensor& values,
               const Shape& shape, Tensor& dense, int64_t offset) {
  const int64_t count = std::min(end - first, shape[0]);
  const Shape row_shape = shape.slice(1);
  const int64_t width = row_shape.elements();
  if (levels.empty()) return copy_elements(values, first * width, dense, offset, count * width);
  for (int64_t row = 0; row < count; ++row) {
    copy_rows(levels.subspan(1), levels[0][first + row], levels[0][first + row + 1], values,
              row_shape, dense, offset + row * width);
  }
}

void to_dense(const OpCall& call, const KernelContext& c) {
  check_indices(call, 0);
  const std::vector<Splits> levels = read_partitions(call, c);
  const Tensor& values = c.input(1);
  const Shape inner = values.shape().slice(1);
  const Shape shape = dense_shape(levels, inner, c.input(0));
  Tensor dense(values.dtype(), shape);
  fill_with_default(dense, c.input(2), inner);
  if (dense.size() > 0) copy_rows(levels, 0, std::ssize(levels[0]) - 1, values, shape, dense, 0);
  c.output() = std::move(dense);
}

bool has_ranges(DType dtype) {
  return dtype == DType::kInt32 || dtype == DType::kInt64 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}

}  // namespace

void register_ragged_ops(OpRegistry& ops) {
  ops.add(
      "RaggedRange(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits, "
      "rt_dense_values: T)",
      sized_by_data({.defaults = {{"T", DType::kInt32}, {"Tsplits", DType::kInt64}},
                     .accepts = has_ranges,
                     .infer = infer_ranges},
                    run_ranges));
  ops.add(
      "RaggedTensorToTensor(shape: Tshape, values: T, default_value: T, row_partition_tensors: "
      "num_row_partition_tensors*Tindex) -> (result: T)",
      sized_by_data({.infer = [](const OpCall&) {}}, to_dense));
}

}  // namespace hansa::internal
