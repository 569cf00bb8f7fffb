#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/kernels/reduce.h"

namespace hansa::engine {

void fuse_finite_checks(Program& program) {
  static const OpDef all_finite = fused_op("_AllFinite", [](const OpCall&) -> Kernel {
    return {[](const KernelContext& c) {
      *c.out<bool>() = kernels::all_finite(c.in<float>(0), c.input(0).size());
    }};
  });
  const Uses uses(program);
  for (Instruction& all : program.code) {
    if (!all.is("All") || !program.is_static(all) ||
        program.values[all.outputs[0]].shape.elements() != 1)
      continue;
    const Instruction* check = uses.sole_source(all.inputs[0], "IsFinite");
    if (check == nullptr || program.values[check->inputs[0]].dtype != DType::kFloat32) continue;
    all.op = &all_finite;
    all.inputs = check->inputs;
  }
}

}  // namespace hansa::engine
