// Measuring, cutting and joining strings.
#include "hansa/ops/strided.h"
#include "hansa/ops/tf/strings.h"

namespace hansa::internal {
namespace {

/// The byte at which each unit starts, and last the size. Invalid UTF-8 is counted, not refused.
std::vector<size_t> character_starts(const std::string& text) {
  std::vector<size_t> starts;
  for (size_t at = 0; at < text.size(); ++at) {
    if ((static_cast<unsigned char>(text[at]) & 0xc0U) != 0x80) starts.push_back(at);
  }
  starts.push_back(text.size());
  return starts;
}

bool counts_characters(const OpCall& call) {
  const auto& unit = call.attr<std::string>("unit");
  if (unit != "BYTE" && unit != "UTF8_CHAR")
    throw ValueError("the unit must be BYTE or UTF8_CHAR, got {:?}", unit);
  return unit == "UTF8_CHAR";
}

Kernel prepare_length(const OpCall& call) {
  return for_each_string([characters = counts_characters(call)](const std::string& text) {
    return static_cast<int32_t>(characters ? character_starts(text).size() - 1 : text.size());
  });
}

/// Moves the letters from `first` to `last` by `shift`.
Kernel change_case(const OpCall& call, char first, char last, int shift) {
  const auto& encoding = call.attr<std::string>("encoding");
  if (!encoding.empty() && encoding != "utf-8")
    throw ValueError("the encoding must be empty or utf-8, got {:?}", encoding);
  return for_each_string([=, unicode = !encoding.empty()](std::string text) {
    for (char& letter : text) {
      if (unicode && static_cast<unsigned char>(letter) > 127) {
        throw ExecutionError("the native engine changes the case of ASCII text only, got {:?}",
                             text);
      }
      if (letter >= first && letter <= last) letter = static_cast<char>(letter + shift);
    }
    return text;
  });
}

/// A negative position counts from the end, and a negative length goes to the end.
std::string substring(const std::string& text, int64_t position, int64_t length, bool characters) {
  const std::vector<size_t> starts = characters ? character_starts(text) : std::vector<size_t>();
  const auto size = static_cast<int64_t>(characters ? starts.size() - 1 : text.size());
  if (position < -size || position > size)
    throw ExecutionError("the position {} is out of range for {:?}", position, text);
  const int64_t begin = position < 0 ? position + size : position;
  const int64_t end = length < 0 || length > size - begin ? size : begin + length;
  return characters ? text.substr(starts[begin], starts[end] - starts[begin])
                    : text.substr(begin, end - begin);
}

void infer_substr(const OpCall& call) {
  if (!call.shape(1).merge(call.shape(2))) {
    throw ValueError("the positions and lengths must have one shape, got {} and {}", call.shape(1),
                     call.shape(2));
  }
  infer_broadcast(call);
}

Kernel prepare_substr(const OpCall& call) {
  const Shape& result = call.outputs[0].shape;
  const StridedWalk walk(
      result, {broadcast_strides(call.shape(0), result), broadcast_strides(call.shape(1), result)});
  return {[walk, characters = counts_characters(call)](const KernelContext& c) {
    const std::vector<int64_t> positions = c.input(1).to_integers();
    const std::vector<int64_t> lengths = c.input(2).to_integers();
    walk.for_each_run([&](size_t first, const StridedWalk::Offsets& offsets) {
      for (size_t index = 0; index < walk.run_length(); ++index) {
        const size_t bounds = offsets[1] + index * walk.run_stride(1);
        c.out<std::string>()[first + index] =
            substring(c.in<std::string>(0)[offsets[0] + index * walk.run_stride(0)],
                      positions[bounds], lengths[bounds], characters);
      }
    });
  }};
}

/// Scalars are repeated; all other inputs have one shape.
void infer_join(const OpCall& call) {
  std::optional<Shape> shape;
  for (const TensorInfo& input : call.inputs) {
    if (input.shape.is_scalar()) continue;
    const auto merged = shape.value_or(input.shape).merge(input.shape);
    if (!merged)
      throw ValueError("the inputs have different shapes, {} and {}", *shape, input.shape);
    shape = merged;
  }
  call.outputs[0].shape = shape.value_or(Shape());
}

Kernel prepare_join(const OpCall& call) {
  return {[separator = call.attr<std::string>("separator")](const KernelContext& c) {
    for (size_t index = 0; index < c.output().size(); ++index) {
      std::string joined;
      for (size_t input = 0; input < c.inputs.size(); ++input) {
        if (input > 0) joined += separator;
        joined += c.in<std::string>(input)[c.input(input).rank() == 0 ? 0 : index];
      }
      c.out<std::string>()[index] = std::move(joined);
    }
  }};
}

/// The axes that stay, and then the reduced ones, of which the first listed varies fastest.
std::vector<int> join_order(const Shape& shape, const std::vector<int64_t>& listed) {
  std::vector<int> reduced;
  for (const int64_t entry : listed) {
    const int axis = normalize_axis(entry, shape.rank());
    if (std::ranges::count(reduced, axis) > 0)
      throw ValueError("the axes [{}] name one axis twice", join(listed, ","));
    reduced.insert(reduced.begin(), axis);
  }
  std::vector<int> order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::ranges::count(reduced, axis) == 0) order.push_back(axis);
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  return order;
}

void infer_reduce_join(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const auto listed = call.integers(1);
  if (!listed || !shape.has_rank()) return;
  const std::vector<int> order = join_order(shape, *listed);
  const auto kept = std::span(order).first(order.size() - listed->size());
  std::vector<int64_t> dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool stays = std::ranges::count(kept, axis) > 0;
    if (stays || call.attr<bool>("keep_dims")) dims.push_back(stays ? shape[axis] : 1);
  }
  call.outputs[0].shape = Shape(dims);
}

Kernel prepare_reduce_join(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const Strides dense = dense_strides(shape);
  std::vector<int64_t> dims;
  Strides strides;
  for (const int axis : join_order(shape, *call.integers(1))) {
    dims.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  return {[walk = StridedWalk(Shape(dims), {strides}),
           separator = call.attr<std::string>("separator")](const KernelContext& c) {
    Tensor ordered(DType::kString, c.input(0).shape());
    strided_copy(walk, c.input(0), 0, ordered);
    const size_t count = c.output().size();
    for (size_t index = 0; index < count; ++index) {
      const size_t parts = ordered.size() / count;
      c.out<std::string>()[index] =
          join(ordered.values<std::string>().subspan(index * parts, parts), separator);
    }
  }};
}

}  // namespace

void register_string_ops(OpRegistry& ops) {
  const Attrs bytes = {{"unit", "BYTE"}};
  const Attrs ascii = {{"encoding", ""}};
  ops.add("StringLength(input: string) -> (output: int32)", string_op(prepare_length, bytes));
  ops.add(
      "StringLower(input: string) -> (output: string)",
      string_op([](const OpCall& call) { return change_case(call, 'A', 'Z', 'a' - 'A'); }, ascii));
  ops.add(
      "StringUpper(input: string) -> (output: string)",
      string_op([](const OpCall& call) { return change_case(call, 'a', 'z', 'A' - 'a'); }, ascii));
  ops.add("StringStrip(input: string) -> (output: string)", string_op([](const OpCall&) {
            return for_each_string(
                [](const std::string& text) { return std::string(strip_spaces(text)); });
          }));
  ops.add(
      "Substr(input: string, pos: T, len: T) -> (output: string)",
      {.defaults = bytes, .accepts = is_integer, .infer = infer_substr, .prepare = prepare_substr});
  ops.add("StringJoin(inputs: N*string) -> (output: string)",
          {.defaults = {{"separator", ""}}, .infer = infer_join, .prepare = prepare_join});
  ops.add("ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string)",
          {.defaults = {{"keep_dims", false}, {"separator", ""}},
           .value_inputs = {1},
           .infer = infer_reduce_join,
           .prepare = prepare_reduce_join});
}

}  // namespace hansa::internal
