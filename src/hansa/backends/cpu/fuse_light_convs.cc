#include <map>

#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/norm_instructions.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/window.h"

namespace hansa::engine {
namespace {

using enum Slot;
using kernels::Clamp;

bool is_forward(const Instruction& conv) { return conv.is(kDepthwiseOp) || conv.is(kPointwiseOp); }
bool is_backward(const Instruction& conv) {
  return conv.is(kDepthwiseGradOp) || conv.is(kPointwiseGradOp);
}

/// Makes light convolutions of the depthwise ones, and of those of 1 x 1 beside a batch norm.
void choose_convs(Program& program) {
  std::vector<bool> is_normed(program.values.size());
  for (const Instruction& map : program.code) {
    if (map.is(kMapOp)) is_normed[*operand(map, kX)] = is_normed[*operand(map, kY)] = true;
  }
  for (Instruction& conv : program.code) {
    const std::string_view op = conv.op->name();
    const bool is_depthwise = op.starts_with("DepthwiseConv2dNative");
    if ((!is_depthwise && !op.starts_with("Conv2D")) || !program.is_static(conv)) continue;
    const Id out = conv.outputs[0];
    const bool of_input = op.ends_with("BackpropInput"), of_filter = op.ends_with("BackpropFilter");
    const Id x = of_input ? out : conv.inputs[0], filter = of_filter ? out : conv.inputs[1];
    const Id y = of_input || of_filter ? conv.inputs[2] : out;
    const auto shape = [&](Id id) -> const Shape& { return program.values[id].shape; };
    if (program.values[out].dtype != DType::kFloat32 || shape(x).elements() == 0 ||
        shape(y).elements() == 0 || shape(x)[3] != shape(filter)[2])
      continue;
    const auto is_point = [](const kernels::WindowAxis& axis) {
      return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
    };
    const kernels::Window window =
        internal::resolve_convolution(*conv.attrs, shape(x), shape(filter)).window;
    const bool is_light = is_depthwise ? shape(filter)[3] == 1
                                       : is_point(window.height) && is_point(window.width) &&
                                             (is_normed[x] || is_normed[y]) &&
                                             !internal::is_in_bfloat16(*conv.attrs);
    if (!is_light) continue;
    const char* const backward = is_depthwise ? kDepthwiseGradOp : kPointwiseGradOp;
    if (of_input) {
      conv = slotted(backward, conv, {{kGrad, y}, {kFilter, filter}, {kXGrad, x}});
    } else if (of_filter) {
      conv = slotted(backward, conv, {{kGrad, y}, {kX, x}, {kFilterGrad, filter}});
    } else {
      conv = slotted(is_depthwise ? kDepthwiseOp : kPointwiseOp, conv,
                     {{kX, x}, {kFilter, filter}, {kY, y}});
    }
  }
}

/// Whether the two are the input's and the filter's gradient of one convolution.
bool are_pair(const Program& program, const Instruction& a, const Instruction& b) {
  const auto shape = [&](const Instruction& conv, Slot given, Slot computed) {
    return program.values[operand(conv, given) ? *operand(conv, given) : *operand(conv, computed)]
        .shape;
  };
  const auto is_same = [&](const char* name) { return a.attrs->at(name) == b.attrs->at(name); };
  return a.op == b.op && operand(a, kX).has_value() != operand(b, kX).has_value() &&
         shape(a, kX, kXGrad) == shape(b, kX, kXGrad) &&
         shape(a, kFilter, kFilterGrad) == shape(b, kFilter, kFilterGrad) &&
         std::ranges::all_of(std::array{"strides", "dilations", "padding", "explicit_paddings"},
                             is_same);
}

void pair_gradients(Program& program) {
  const Hoister hoister(program);
  std::map<Id, Instruction*> single;
  for (Instruction& conv : program.code) {
    if (!is_backward(conv)) continue;
    const auto [found, is_first] = single.emplace(*operand(conv, kGrad), &conv);
    if (is_first || !are_pair(program, *found->second, conv)) continue;
    Instruction merged = *found->second;
    for (const Slot slot : {kX, kFilter, kXGrad, kFilterGrad})
      set_operands(merged, {{slot, operand(conv, slot)}});
    if (hoister.merge(*found->second, conv, std::move(merged))) single.erase(found);
  }
}

Instruction* source(const Uses& uses, Id value, const char* op, const char* other_op) {
  Instruction* found = uses.source(value, op);
  return found != nullptr ? found : uses.source(value, other_op);
}

/// A convolution measures its output, or maps it if nothing else reads that.
void absorb_readers(Program& program) {
  const Uses uses(program);
  const Hoister hoister(program);
  // A depthwise convolution copies its input anyway, so a map costs it least.
  std::vector<bool> feeds_depthwise(program.values.size());
  for (const Instruction& conv : program.code) {
    if (conv.is(kDepthwiseOp)) feeds_depthwise[*operand(conv, kX)] = true;
  }
  for (Instruction& reader : program.code) {
    if (!reader.is(kMeasureOp) && !reader.is(kMapOp)) continue;
    const Id x = *operand(reader, kX);
    Instruction* conv = source(uses, x, kDepthwiseOp, kPointwiseOp);
    if (conv == nullptr || operand(*conv, kMoments) || operand(*conv, kFinishTable)) continue;
    Instruction merged = *conv;
    if (reader.is(kMeasureOp)) {
      set_operands(merged, {{kMoments, operand(reader, kMoments)}});
      hoister.merge(*conv, reader, std::move(merged));
    } else if (uses.count(x) == 1) {
      const Id y = *operand(reader, kY);
      if (feeds_depthwise[y] && uses.count(y) == 1 && !operand(reader, kAddend)) continue;
      set_operands(merged, {{kFinishTable, operand(reader, kTable)},
                            {kFinishAddend, operand(reader, kAddend)},
                            {kY, y}});
      set_clamp(merged, clamp_of(reader), kFinishTable);
      reader = std::move(merged);
    }
  }
}

/// A map that only light convolutions read is never stored.
void absorb_maps(Program& program) {
  const Uses uses(program);
  std::map<Id, std::vector<std::pair<Instruction*, Slot>>> readers;
  for (Instruction& conv : program.code) {
    if (!is_forward(conv) && !is_backward(conv)) continue;
    for (const Slot slot : {kX, kGrad}) {
      const std::optional<Id> value = operand(conv, slot);
      const Instruction* map = value ? uses.source(*value, kMapOp) : nullptr;
      if (map != nullptr && (slot == kGrad || !operand(*map, kAddend)))
        readers[*value].emplace_back(&conv, slot);
    }
  }
  for (const auto& [value, convs] : readers) {
    if (uses.count(value) != std::ssize(convs)) continue;
    const Instruction& map = *uses.source(value, kMapOp);
    for (const auto& [conv, slot] : convs) {
      const Slot table = slot == kX ? kTable : kGradTable;
      set_operands(*conv, {{slot, operand(map, kX)},
                           {table, operand(map, kTable)},
                           {kGradAddend, operand(map, kAddend)}});
      set_clamp(*conv, clamp_of(map), table);
    }
  }
}

/// The input's gradient goes on through the norm that made the input.
void absorb_gates(Program& program) {
  const Uses uses(program);
  const Hoister hoister(program);
  for (Instruction& gate : program.code) {
    if (!gate.is(kGateOp) || operand(gate, kAddend) || operand(gate, kClamped)) continue;
    const Id grad = *operand(gate, kGrad);
    Instruction* conv = source(uses, grad, kDepthwiseGradOp, kPointwiseGradOp);
    if (conv == nullptr || operand(*conv, kXGrad) != grad || operand(*conv, kSums) ||
        (clamp_of(gate) != Clamp::kNone && uses.count(grad) > 1))
      continue;
    Instruction merged = *conv;
    if (!operand(merged, kX)) {
      set_operands(merged, {{kX, operand(gate, kX)}, {kTable, operand(gate, kTable)}});
      set_clamp(merged, clamp_of(gate));
    }
    if (operand(merged, kX) != operand(gate, kX) ||
        operand(merged, kTable) != operand(gate, kTable) || clamp_of(merged) != clamp_of(gate))
      continue;
    set_operands(merged, {{kXGrad, operand(gate, kPassed)}, {kSums, operand(gate, kSums)}});
    hoister.merge(*conv, gate, std::move(merged));
  }
}

}  // namespace

void fuse_light_convs(Program& program) {
  choose_convs(program);
  if (std::ranges::none_of(program.code, is_forward) &&
      std::ranges::none_of(program.code, is_backward))
    return;
  for (const auto step : {pair_gradients, absorb_readers, absorb_maps, absorb_gates}) {
    step(program);
    remove_dead_code(program);
  }
}

}  // namespace hansa::engine
