#include "hansa/backends/cpu/row_rules.h"

#include <map>

#include "hansa/ops/slicing.h"

namespace hansa::engine {
namespace {

enum class Reach {
  /// Each element by itself, with broadcasting.
  kElements,
  kView,
  /// Along the axes after the rows, if those are the same in the input and the outputs.
  kLastAxes,
};

const std::map<std::string, std::pair<Reach, RowRule>, std::less<>>& table() {
  static const auto rules = [] {
    std::map<std::string, std::pair<Reach, RowRule>, std::less<>> all;
    const auto add = [&](Reach reach, RowRule rule, std::initializer_list<const char*> ops) {
      for (const char* op : ops) all[op] = {reach, rule};
    };
    using enum Reach;
    using enum Zeros;
    add(kView, {kInAll}, {"_View"});
    add(kElements, {kInAll}, {"Add", "AddV2", "Sub", "Neg", "Cast"});
    add(kElements, {kInAny}, {"Mul", "LogicalAnd"});
    add(kElements, {kInCarrier, 0},
        {"ReluGrad", "HansaGeluGrad", "HansaGeluTanhGrad", "HansaSiluGrad"});
    add(kElements, {kInCarrier, 1}, {"TanhGrad", "SigmoidGrad"});
    add(kElements, {},
        {"Relu", "Tanh", "Sigmoid", "Square", "HansaGelu", "HansaGeluTanh", "HansaSilu", "Equal",
         "SelectV2"});
    add(kElements, {.inputs = 1}, {"BiasAdd"});
    add(kLastAxes, {.inputs = 1},
        {"HansaNormalize", "ArgMax", "SparseSoftmaxCrossEntropyWithLogits"});
    add(kLastAxes, {kInCarrier, 0, 1}, {"HansaRotate", "SplitV", "Slice", "StridedSlice"});
    add(kLastAxes, {kInCarrier, 3}, {"HansaNormalizeGrad"});
    add(kLastAxes, {kInCarrier, 4}, {"StridedSliceGrad"});
    add(kLastAxes, {kInAll}, {"ConcatV2"});
    return all;
  }();
  return rules;
}

/// The number of leading axes that make `count` rows, or -1.
int axes_for(const Shape& shape, int64_t count) {
  int64_t rows = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((rows *= shape[axis]) == count) return axis + 1;
  }
  return -1;
}

/// The first axis along which an op of `Reach::kLastAxes` mixes or moves elements.
int first_axis(const Program& program, const Instruction& instruction) {
  const Shape& shape = program.values[instruction.inputs[0]].shape;
  if (instruction.is("HansaRotate")) return 2;
  if (instruction.is("ArgMax"))
    return normalize_axis(program.values[instruction.inputs[1]].value.to_integers()[0],
                          shape.rank());
  const bool has_row_axis = instruction.op->name().starts_with("HansaNormalize") ||
                            instruction.op->name().starts_with("Sparse");
  // A split or a concatenation along one of the rows' axes shows in the sizes.
  return has_row_axis ? 1 : shape.rank();
}

std::optional<internal::Slicing> slicing_of(const Program& program,
                                            const Instruction& instruction) {
  const std::vector<TensorInfo> inputs = program.infos(instruction.inputs);
  if (instruction.is("StridedSlice") || instruction.is("StridedSliceGrad")) {
    const Shape& whole = instruction.is("StridedSlice")
                             ? inputs[0].shape
                             : program.values[instruction.outputs[0]].shape;
    return internal::Slicing(whole, std::span(inputs).subspan(1, 3), *instruction.attrs);
  }
  if (!instruction.is("Slice")) return std::nullopt;
  std::vector<internal::AxisSlice> axes;
  for (const int64_t begin : inputs[1].value.to_integers()) {
    axes.push_back(
        {begin, 1, program.values[instruction.outputs[0]].shape[static_cast<int>(axes.size())]});
  }
  return internal::Slicing(inputs[0].shape, axes);
}

}  // namespace

std::optional<RowRule> row_rule(const Program& program, const Instruction& instruction) {
  const auto found = table().find(instruction.op->name());
  if (found == table().end() || !program.is_static(instruction)) return std::nullopt;
  if (instruction.op->name().starts_with("HansaNormalize") &&
      !(get_attr<float>(*instruction.attrs, "epsilon") > 0))
    return std::nullopt;
  RowRule rule = found->second.second;
  if (instruction.is("ConcatV2")) rule.inputs = instruction.inputs.size() - 1;
  return rule;
}

bool follows_rows(const Program& program, const Instruction& instruction, size_t input,
                  int64_t count) {
  const auto& [reach, rule] = table().find(instruction.op->name())->second;
  const Shape& own = program.values[instruction.inputs[input]].shape;
  const Shape& out = program.values[instruction.outputs[0]].shape;
  if (reach == Reach::kView) return input == 0;
  if (reach == Reach::kElements && own.elements() == out.elements()) return true;
  const int axes = axes_for(out, count);
  if (input >= rule.inputs || axes < 0 || own.rank() < axes ||
      own.slice(0, axes) != out.slice(0, axes))
    return false;
  if (reach == Reach::kElements) return own.rank() == out.rank();
  if (instruction.is("HansaNormalizeGrad") && (input == 1 || input == 2)) return false;
  if (instruction.is("StridedSliceGrad") && input != 4) return false;
  if (const auto slicing = slicing_of(program, instruction)) {
    // The same sizes may hide a reversal, or an axis that is dropped or new.
    const Shape& whole = instruction.is("StridedSliceGrad") ? out : own;
    for (int axis = 0; axis < axes; ++axis) {
      const internal::AxisSlice& part = slicing->axes()[axis];
      if (part.step != 1 || part.count != whole[axis]) return false;
    }
    return true;
  }
  return axes <= first_axis(program, instruction);
}

std::optional<Tensor> sliced_rows(const Program& program, const Instruction& instruction) {
  const auto slicing =
      program.is_static(instruction) ? slicing_of(program, instruction) : std::nullopt;
  if (!slicing || slicing->axes().size() < 2) return std::nullopt;
  const Shape& whole = program
                           .values[instruction.is("StridedSliceGrad") ? instruction.outputs[0]
                                                                      : instruction.inputs[0]]
                           .shape;
  const Shape rows = whole.slice(0, whole.rank() - 1);
  const internal::Slicing taken(rows, {slicing->axes().begin(), slicing->axes().end() - 1});
  if (taken.shape().elements() == rows.elements()) return std::nullopt;
  Tensor flags = Tensor::zeros(DType::kBool, rows);
  taken.writer()(Tensor::full(DType::kBool, taken.shape(), 1), flags);
  return flags;
}

}  // namespace hansa::engine
