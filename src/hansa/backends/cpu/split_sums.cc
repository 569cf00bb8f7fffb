#include "hansa/backends/cpu/fusions.h"
#include "hansa/ops/builtin.h"

namespace hansa::engine {

void split_sums(Program& program) {
  std::vector<Instruction> code;
  for (Instruction& instruction : program.code) {
    if (instruction.is("AddN") && instruction.inputs.size() > 1 &&
        program.is_static_float(instruction)) {
      const std::vector<Id> terms = instruction.inputs;
      const Id total = instruction.outputs[0];
      instruction.op = &builtin_ops().at("AddV2");
      instruction.outputs = {terms[0]};
      for (size_t term = 1; term < terms.size(); ++term) {
        instruction.inputs = {instruction.outputs[0], terms[term]};
        instruction.outputs = {
            term + 1 == terms.size()
                ? total
                : program.add_value({DType::kFloat32, program.values[total].shape})};
        code.push_back(instruction);
      }
    } else {
      code.push_back(std::move(instruction));
    }
  }
  program.code = std::move(code);
}

}  // namespace hansa::engine
