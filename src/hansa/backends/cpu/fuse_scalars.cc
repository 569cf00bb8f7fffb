#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/scalar_steps.h"

namespace hansa::engine {

void fuse_scalars(Program& program) {
  const Uses uses(program);
  std::vector<Instruction> code;
  // These wait until another kind of instruction reads one of them.
  std::vector<Instruction> waiting;
  std::vector<bool> waits(program.values.size());
  const auto flush = [&] {
    std::vector<Id> outputs;
    for (const Instruction& maker : waiting) {
      const Id made = maker.outputs[0];
      int64_t inside = 0;
      for (const Instruction& reader : waiting) inside += std::ranges::count(reader.inputs, made);
      if (uses.count(made) > inside) outputs.push_back(made);
      waits[made] = false;
    }
    if (waiting.size() == 1) code.push_back(std::move(waiting[0]));
    if (waiting.size() > 1) code.push_back(scalars_instruction(program, waiting, outputs));
    waiting.clear();
  };
  for (Instruction& instruction : program.code) {
    if (is_scalar_step(program, instruction)) {
      waits[instruction.outputs[0]] = true;
      waiting.push_back(std::move(instruction));
      if (waiting.size() == kMostScalarSteps) flush();
      continue;
    }
    if (std::ranges::any_of(instruction.inputs, [&](Id id) -> bool { return waits[id]; })) flush();
    code.push_back(std::move(instruction));
  }
  flush();
  program.code = std::move(code);
}

}  // namespace hansa::engine
