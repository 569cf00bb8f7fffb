// Ops that read or write slices by index, in arrays and in variables.
#include "hansa/backends/xla/lowerings/arrays.h"
#include "hansa/ops/rows.h"

namespace hansa::xla {
namespace {

using internal::Combine;

/// The value of the variable that is the first input.
Val read_as(const Use& use, DType dtype) {
  Val value = use.read(0);
  if (value.dtype != dtype) throw Unlowerable("the variable holds {}, not {}", value.dtype, dtype);
  return value;
}

/// The op's second input has the indices. Without an axis, it is the first that is not shared.
Val gather_along(Use& use, const Val& params, std::optional<int64_t> axis, int64_t batch_dims) {
  const Val indices = use[1];
  const int64_t shared = batch_dims < 0 ? batch_dims + indices.rank() : batch_dims;
  const int64_t along = axis.value_or(shared);
  if (shared < 0 || shared > indices.rank() || along >= params.rank() ||
      !std::equal(indices.dims.begin(), indices.dims.begin() + shared, params.dims.begin()))
    throw Unlowerable("the indices do not fit the shape {}", bounds_of(params.dims));
  Val result = take(params, indices, along, shared);
  if (!is_empty(result.dims)) require_below(use, 1, params.dims[along]);
  return result;
}

/// For each vector along the last axis of `indices`, whether it names a slice of `whole`.
Val are_inside(const Val& indices, const Dims& whole) {
  const Val wide = as_signed(indices);
  const Dims indexed(whole.begin(), whole.begin() + wide.dims.back().fixed());
  const Val fits = (wide >= 0) & (wide < spelled(*wide.builder, indexed, wide.dtype));
  return reduce(Reduction::kAll, fits, {wide.rank() - 1});
}

bool ignores_bad_indices(const Use& use) {
  const auto& policy = use.attr<std::string>("bad_indices_policy");
  if (!policy.empty() && policy != "DEFAULT" && policy != "ERROR" && policy != "IGNORE")
    throw Unlowerable("there is no bad_indices_policy '{}'", policy);
  return policy == "IGNORE";
}

Val gather_slices(Use& use) {
  const Val params = use[0];
  const Val inside = are_inside(use[1], params.dims);
  Val slices = gather(params, use[1]);
  if (ignores_bad_indices(use))
    return or_zero(broadcast(inside, slices.dims, axes_from(0, inside.rank())), slices);
  use.require(inside);
  return slices;
}

Val combined(Combine how, const Val& x, const Val& indices, const Val& updates) {
  switch (how) {
    case Combine::kAssign:
      return scatter(Reduction::kReplace, x, indices, updates);
    case Combine::kAdd:
      return scatter(x.dtype == DType::kBool ? Reduction::kAny : Reduction::kSum, x, indices,
                     updates);
    case Combine::kSubtract:
      if (x.dtype != DType::kBool) return scatter(Reduction::kSum, x, indices, -updates);
      // Each true update flips its place.
      return equal(scatter(Reduction::kSum, convert(x, DType::kInt32), indices,
                           convert(updates, DType::kInt32)) &
                       1,
                   1);
    case Combine::kMultiply:
      return scatter(Reduction::kProduct, x, indices, updates);
    default:
      if (is_complex(x.dtype)) throw Unlowerable("complex numbers have no order");
      return scatter(how == Combine::kMinimum ? Reduction::kMin : Reduction::kMax, x, indices,
                     updates);
  }
}

/// The updates are the input after the indices.
Val scatter_slices(Use& use, Combine how, const Val& x, size_t indices) {
  if (!ignores_bad_indices(use)) use.require(are_inside(use[indices], x.dims));
  return combined(how, x, use[indices], use[indices + 1]);
}

/// The operands of an op that writes to a part of a variable. These ops have no shape rule.
struct VariableUpdate {
  /// `by_rows` says that each index is one number, and then a scalar may stand for all updates.
  VariableUpdate(Use& use, bool by_rows)
      : updates(use[2]), value(read_as(use, updates.dtype)), indices(use[1]) {
    if (by_rows) indices = expanded(indices);
    const int64_t depth = indices.dims.empty() ? 0 : indices.dims.back().fixed();
    if (depth < 1 || depth > value.rank() || !is_integer(indices.dtype))
      throw Unlowerable("the indices do not fit the shape {}", bounds_of(value.dims));
    const Dims dims = joined({indices.dims.begin(), indices.dims.end() - 1},
                             std::span(value.dims).subspan(depth));
    if (by_rows && updates.dims.empty()) updates = broadcast_to(updates, dims);
    if (updates.dims != dims) throw Unlowerable("the updates need the shape {}", bounds_of(dims));
    use.require(are_inside(indices, value.dims));
  }

  Val updates;
  Val value;
  Val indices;
};

Vals update_variable(Use& use, Combine how, bool by_rows) {
  const VariableUpdate update(use, by_rows);
  if (how != Combine::kAssign && !is_numeric(update.value.dtype))
    throw Unlowerable("it does no arithmetic on {}", update.value.dtype);
  use.write(0, combined(how, update.value, update.indices, update.updates));
  return {};
}

/// Row after row, since quotients of integers are rounded at each step.
Vals divide_rows(Use& use) {
  const VariableUpdate update(use, true);
  if (!is_numeric(update.value.dtype)) throw Unlowerable("it cannot divide {}", update.value.dtype);
  if (is_empty(update.updates.dims) || is_empty(update.value.dims)) return {};
  require_divisor(use, 2);
  const Val rows = as_rows(update.indices, update.indices.rank());
  const Val divisors = as_rows(update.updates, update.indices.rank() - 1);
  const auto divide = [&](const Val& turn, const Vals& now) -> Vals {
    const Val row = take(rows, turn);
    const Val quotient = dynamic_slice(now[0], 0, row, 1) / dynamic_slice(divisors, 0, turn, 1);
    return {dynamic_update(now[0], quotient, 0, row)};
  };
  use.write(0, use.builder().repeat(use.builder().size(rows.dims[0]), {update.value}, divide)[0]);
  return {};
}

/// The last row with an index wins, and a row that no index names is zero.
Val stitch(Use& use) {
  const size_t parts = use.input_count() / 2;
  Vals rows;
  std::vector<int32_t> sources;
  int32_t source = 0;
  for (size_t part = 0; part < parts; ++part) {
    const Tensor indices = use.known(part);
    rows.push_back(as_rows(use[parts + part], indices.rank()));
    for (const int32_t index : indices.values<int32_t>()) {
      if (index < 0) throw Unlowerable("the index {} is negative", index);
      sources.resize(std::max<size_t>(sources.size(), size_t{1} + index));
      sources[index] = ++source;
    }
  }
  rows.insert(rows.begin(), use.builder().full(rows[0].dtype, with_dim(rows[0].dims, 0, 1), 0));
  return take(concatenate(rows, 0), use.builder().constant(Tensor::vector(sources)));
}

Val invert_permutation(Use& use) {
  const Val forward = use[0];
  const Val places = use.builder().iota(forward.dtype, forward.dims, 0);
  const Val unset = use.builder().full(forward.dtype, forward.dims, -1);
  Val inverse = scatter(Reduction::kMax, unset, expanded(forward), places);
  use.require(inverse >= 0);
  return inverse;
}

}  // namespace

void add_index_lowerings(Lowerings& table) {
  table.add("Gather", [](Use& use) { return gather_along(use, use[0], 0, 0); });
  table.add("GatherV2", [](Use& use) {
    const Val params = use[0];
    return gather_along(use, params, named_axis(use, 2, params.rank()),
                        use.attr<int64_t>("batch_dims"));
  });
  table.add("ResourceGather", [](Use& use) {
    return gather_along(use, read_as(use, use.output_dtype()), {}, use.attr<int64_t>("batch_dims"));
  });
  table.add("GatherNd", gather_slices);
  table.add("ScatterNd",
            [](Use& use) { return scatter_slices(use, Combine::kAdd, zero_output(use), 0); });
  for (const auto& [name, how] : {std::pair("Update", Combine::kAssign),
                                  {"Add", Combine::kAdd},
                                  {"Sub", Combine::kSubtract},
                                  {"Min", Combine::kMinimum},
                                  {"Max", Combine::kMaximum}}) {
    table.add(fmt::format("TensorScatter{}", name),
              [how = how](Use& use) { return scatter_slices(use, how, use[0], 1); });
    table.add(fmt::format("ResourceScatter{}", name),
              [how = how](Use& use) { return update_variable(use, how, true); });
    table.add(fmt::format("ResourceScatterNd{}", name),
              [how = how](Use& use) { return update_variable(use, how, false); });
  }
  table.add("ResourceScatterMul",
            [](Use& use) { return update_variable(use, Combine::kMultiply, true); });
  table.add("ResourceScatterDiv", divide_rows);
  table.add("DynamicStitch ParallelDynamicStitch", stitch);
  table.add("InvertPermutation", invert_permutation);
}

}  // namespace hansa::xla
