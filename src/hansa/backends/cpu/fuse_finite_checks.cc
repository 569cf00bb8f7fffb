#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/kernels/difference.h"
#include "hansa/backends/cpu/kernels/reduce.h"

namespace hansa::engine {
namespace {

/// Has the subtraction that made `checked` give `verdict` too, as a client's change of weights
/// does.
bool joins_difference(const Program& program, const Uses& uses, Id checked, Id verdict) {
  static const OpDef finite_difference = fused_op("_FiniteSub", [](const OpCall&) -> Kernel {
    return {[](const KernelContext& c) {
              *c.out<bool>(1) = kernels::finite_difference(c.in<float>(0), c.in<float>(1),
                                                           c.out<float>(), c.output().size());
            },
            {{0, 0}, {0, 1}}};
  });
  Instruction* difference = uses.source(checked, "Sub");
  if (difference == nullptr || !program.is_static_float(*difference)) return false;
  for (const Id id : difference->inputs) {
    // A subtraction that ends a chain is better left in it.
    if (program.values[id].shape != program.values[checked].shape ||
        std::ranges::count(program.parameters, id) == 0)
      return false;
  }
  difference->op = &finite_difference;
  difference->outputs.push_back(verdict);
  return true;
}

}  // namespace

void fuse_finite_checks(Program& program) {
  static const OpDef all_finite = fused_op("_AllFinite", [](const OpCall&) -> Kernel {
    return {[](const KernelContext& c) {
      *c.out<bool>() = kernels::all_finite(c.in<float>(0), c.input(0).size());
    }};
  });
  const Uses uses(program);
  std::vector<Instruction*> joined;
  for (Instruction& all : program.code) {
    if (!all.is("All") || !program.is_static(all) ||
        program.values[all.outputs[0]].shape.elements() != 1)
      continue;
    const Instruction* check = uses.sole_source(all.inputs[0], "IsFinite");
    if (check == nullptr || program.values[check->inputs[0]].dtype != DType::kFloat32) continue;
    all.op = &all_finite;
    all.inputs = check->inputs;
    if (joins_difference(program, uses, all.inputs[0], all.outputs[0])) joined.push_back(&all);
  }
  for (Instruction* all : joined) all->op = nullptr;
  std::erase_if(program.code,
                [](const Instruction& instruction) { return instruction.op == nullptr; });
}

}  // namespace hansa::engine
