// Ops that cut a tensor into parts along one axis.
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using PartSizes = std::vector<int64_t> (*)(const OpCall& call, int64_t length);

std::vector<int64_t> even_sizes(const OpCall& call, int64_t length) {
  const int64_t parts = std::ssize(call.outputs);
  if (length != kUnknown && length % parts != 0) {
    throw ValueError("an axis of size {} cannot be split into {} equal parts", length, parts);
  }
  return std::vector<int64_t>(parts, length == kUnknown ? kUnknown : length / parts);
}

/// One of them may be -1, for whatever is left.
std::vector<int64_t> listed_sizes(const OpCall& call, int64_t length) {
  const int64_t parts = std::ssize(call.outputs);
  if (!call.shape(1).merge({parts})) {
    throw ValueError("expected {} sizes, one per part, got the shape {}", parts, call.shape(1));
  }
  auto sizes = call.integers(1);
  if (!sizes) return std::vector<int64_t>(parts, kUnknown);
  int64_t* rest = nullptr;
  int64_t total = 0;
  for (int64_t& size : *sizes) {
    if (size >= 0) {
      total = add_sizes(total, size);
    } else if (size == -1 && rest == nullptr) {
      rest = &size;
    } else {
      throw ValueError("sizes cannot be negative, but for one -1, got [{}]", join(*sizes, ","));
    }
  }
  if (length == kUnknown) return *sizes;
  if (rest == nullptr ? total != length : total > length) {
    throw ValueError("the sizes [{}] do not add up to {}", join(*sizes, ","), length);
  }
  if (rest != nullptr) *rest = length - total;
  return *sizes;
}

OpDef split_op(size_t value, size_t axis_input, std::vector<int> value_inputs, PartSizes sizes_of) {
  const auto infer = [=](const OpCall& call) {
    if (call.outputs.empty()) throw ValueError("num_split must be at least 1");
    const Shape& whole = call.shape(value);
    const auto given = scalar_integer(call, axis_input);
    if (!whole.has_rank()) return;
    for (TensorInfo& part : call.outputs) part.shape = Shape::unknown_dims(whole.rank());
    if (!given) return;
    const int axis = normalize_axis(*given, whole.rank());
    const std::vector<int64_t> sizes = sizes_of(call, whole[axis]);
    for (size_t part = 0; part < sizes.size(); ++part)
      call.outputs[part].shape = whole.with_dim(axis, sizes[part]);
  };
  const auto prepare = [=](const OpCall& call) -> Kernel {
    const AxisView view(call.shape(value), *scalar_integer(call, axis_input));
    return {[value, view, sizes = sizes_of(call, view.length)](const KernelContext& c) {
      size_t done = 0;
      for (int64_t row = 0; row < view.outer; ++row) {
        for (size_t part = 0; part < sizes.size(); ++part) {
          const size_t width = sizes[part] * view.inner;
          copy_elements(c.input(value), done, c.output(part), row * width, width);
          done += width;
        }
      }
    }};
  };
  const auto gradient = [=](const GradientContext& c) {
    std::vector<Symbol> parts = all_output_grads(c);
    std::vector<Symbol> grads(c.inputs.size());
    grads[value] = parts.front();
    parts.push_back(c.inputs[axis_input]);
    if (c.outputs.size() > 1) grads[value] = c.graph().apply("ConcatV2", parts);
    return grads;
  };
  return {.value_inputs = std::move(value_inputs),
          .infer = infer,
          .prepare = prepare,
          .gradient = gradient};
}

void infer_concat_offset(const OpCall& call) {
  call.shape_of_rank(0, 0);
  Shape common{kUnknown};
  for (size_t input = 1; input < call.inputs.size(); ++input) {
    check_indices(call, input);
    const auto merged = common.merge(call.shape(input));
    if (!merged) {
      throw ValueError("the shapes must be vectors of one length, got {} and {}", common,
                       call.shape(input));
    }
    common = *merged;
  }
  for (TensorInfo& output : call.outputs) output.shape = common;
}

/// Where each part of a concatenation starts.
void concat_offset(const KernelContext& c) {
  int64_t offset = 0;
  for (size_t part = 0; part < c.outputs.size(); ++part) {
    const Indices first(c.input(1));
    const Indices sizes(c.input(part + 1));
    const int axis = normalize_axis(*c.in<int32_t>(0), static_cast<int>(first.size()));
    for (int64_t at = 0; at < sizes.size(); ++at) {
      if (at != axis && sizes[at] != first[at]) {
        throw ExecutionError("the shapes {} and {} may differ only along axis {}", c.input(1),
                             c.input(part + 1), axis);
      }
      set_index(c.output(part), at, at == axis ? offset : 0);
    }
    offset = kAdd(offset, sizes[axis]);
  }
}

}  // namespace

void register_split_ops(OpRegistry& ops) {
  ops.add("Split(split_dim: int32, value: T) -> (output: num_split*T)",
          split_op(1, 0, {0}, even_sizes));
  ops.add("SplitV(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split*T)",
          split_op(0, 2, {1, 2}, listed_sizes));
  ops.add("ConcatOffset(concat_dim: int32, shape: N*shape_type) -> (offset: N*shape_type)",
          {.infer = infer_concat_offset,
           .prepare = [](const OpCall&) { return Kernel{concat_offset}; }});
}

}  // namespace hansa::internal
