#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/norm_instructions.h"

namespace hansa::engine {
namespace {

using enum Slot;
using kernels::Clamp;

Clamp clamp_named(const Instruction& instruction, const char* relu, const char* relu6) {
  if (instruction.is(relu)) return Clamp::kRelu;
  return instruction.is(relu6) ? Clamp::kRelu6 : Clamp::kNone;
}

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program), hoister_(program) {}

  void run() {
    for (Instruction& instruction : program_.code) {
      const Clamp clamp = clamp_named(instruction, "Relu", "Relu6");
      if (clamp != Clamp::kNone) {
        absorb_clamp(instruction, clamp);
      } else if (is_sum(instruction)) {
        if (!absorb_addend(instruction, 0)) absorb_addend(instruction, 1);
      } else if (instruction.is(kGateOp) || instruction.is(kGroupNormGradOp)) {
        extend_gate(instruction);
      }
    }
  }

 private:
  bool is_sum(const Instruction& add) const {
    return (add.is("AddV2") || add.is("Add")) && program_.is_static_float(add) &&
           program_.values[add.inputs[0]].shape == program_.values[add.inputs[1]].shape;
  }

  Instruction* source(Id value, std::initializer_list<const char*> ops) const {
    for (const char* op : ops) {
      if (Instruction* found = uses_.source(value, op)) return found;
    }
    return nullptr;
  }

  /// The map that makes the value for nobody else, unless it clamps.
  const Instruction* open_map(Id value) const {
    const Instruction* map = source(value, {kMapOp, kGroupNormOp});
    return map != nullptr && uses_.count(value) == 1 && clamp_of(*map) == Clamp::kNone ? map
                                                                                       : nullptr;
  }

  void absorb_clamp(Instruction& relu, Clamp clamp) const {
    const Instruction* map = open_map(relu.inputs[0]);
    if (map == nullptr) return;
    const Id y = relu.outputs[0];
    relu = *map;
    set_operands(relu, {{kY, y}});
    set_clamp(relu, clamp);
  }

  bool absorb_addend(Instruction& add, size_t side) const {
    const Instruction* map = open_map(add.inputs[side]);
    if (map == nullptr || operand(*map, kAddend)) return false;
    const Id y = add.outputs[0], addend = add.inputs[1 - side];
    add = *map;
    set_operands(add, {{kAddend, addend}, {kY, y}});
    return true;
  }

  /// Whether the gate can compute from x where the clamp was open.
  bool follows_from(Id clamped, const Instruction& gate) const {
    const Instruction* map = source(clamped, {kMapOp, kGroupNormOp});
    if (map == nullptr || operand(*map, kAddend) || clamp_of(*map) != clamp_of(gate)) return false;
    const auto has_same = [&](Slot slot) { return operand(*map, slot) == operand(gate, slot); };
    const auto is_same = [&](const char* name) {
      return map->attrs->at(name) == gate.attrs->at(name);
    };
    return std::ranges::all_of(std::array{kX, kTable, kScale, kOffset}, has_same) &&
           (map->is(kMapOp) || (is_same("groups") && is_same("epsilon")));
  }

  /// Gives it the clamp's gradient before it, and the sum before that.
  void extend_gate(Instruction& gate) {
    const Id passed = *operand(gate, kGrad);
    Instruction* last = source(passed, {"ReluGrad", "Relu6Grad", "AddV2", "Add"});
    if (last == nullptr) return;
    Instruction merged = gate;
    const Instruction* add = last;
    if (const Clamp clamp = clamp_named(*last, "ReluGrad", "Relu6Grad"); clamp != Clamp::kNone) {
      const Id grad = last->inputs[0], clamped = last->inputs[1];
      set_clamp(merged, clamp);
      set_operands(merged, {{kGrad, grad}});
      if (!follows_from(clamped, merged)) set_operands(merged, {{kClamped, clamped}});
      add = uses_.count(grad) == 1 ? source(grad, {"AddV2", "Add"}) : nullptr;
    }
    if (add != nullptr && is_sum(*add)) {
      set_operands(merged, {{kGrad, add->inputs[0]}, {kAddend, add->inputs[1]}});
    } else if (add == last) {
      return;
    }
    if (uses_.count(passed) > 1) set_operands(merged, {{kPassed, passed}});
    hoister_.merge(*last, gate, std::move(merged));
  }

  Program& program_;
  Uses uses_;
  Hoister hoister_;
};

}  // namespace

void fuse_norms(Program& program) {
  Fuser(program).run();
  remove_dead_code(program);
}

}  // namespace hansa::engine
