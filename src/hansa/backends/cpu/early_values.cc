#include "hansa/backends/cpu/early_values.h"

#include "hansa/backends/cpu/fused_product.h"

namespace hansa::engine {

std::vector<bool> find_early_values(const Program& program) {
  std::vector<bool> early(program.values.size(), true);
  for (const Instruction& instruction : program.code) {
    const bool is_early = !instruction.is_stateful() && !is_matrix_product(program, instruction) &&
                          !instruction.op->name().starts_with("HansaAttention") &&
                          std::ranges::all_of(instruction.inputs,
                                              [&](Id id) { return static_cast<bool>(early[id]); });
    for (const Id id : instruction.outputs) early[id] = is_early;
  }
  return early;
}

void restore_order(Program& program) {
  std::vector<Instruction*> waiting(program.values.size());
  for (Instruction& instruction : program.code) {
    for (const Id id : instruction.outputs) waiting[id] = &instruction;
  }
  std::vector<Instruction> code;
  std::vector<Instruction*> stack;
  for (Instruction& next : program.code) {
    if (next.op != nullptr) stack = {&next};
    while (!stack.empty()) {
      Instruction& top = *stack.back();
      const auto missing =
          std::ranges::find_if(top.inputs, [&](Id id) { return waiting[id] != nullptr; });
      if (missing != top.inputs.end()) {
        stack.push_back(waiting[*missing]);
        HANSA_CHECK(stack.size() <= program.code.size());
        continue;
      }
      for (const Id id : top.outputs) waiting[id] = nullptr;
      code.push_back(std::exchange(top, {}));
      stack.pop_back();
    }
  }
  program.code = std::move(code);
}

}  // namespace hansa::engine
