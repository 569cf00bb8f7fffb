#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {

void read_narrow_weights(Program& program) {
  // For a float32 value that is only a wider copy: the cast, and the bfloat16 value of its shape.
  std::map<Id, std::pair<Instruction, Id>> narrow;
  std::vector<Instruction> code;
  const auto narrow_twin = [&](Instruction instruction, Id source) {
    instruction.inputs[0] = source;
    instruction.outputs = {
        program.add_value({DType::kBFloat16, program.values[instruction.outputs[0]].shape})};
    return code.emplace_back(std::move(instruction)).outputs[0];
  };
  for (Instruction& instruction : program.code) {
    const auto of = [&](size_t input) { return narrow.find(instruction.inputs[input]); };
    if (instruction.inputs.empty() || !program.is_static(instruction)) {
    } else if (instruction.is("Cast")) {
      if (program.values[instruction.inputs[0]].dtype == DType::kBFloat16 &&
          program.values[instruction.outputs[0]].dtype == DType::kFloat32)
        narrow[instruction.outputs[0]] = {instruction, instruction.inputs[0]};
    } else if (is_matrix_product(program, instruction) && of(1) != narrow.end()) {
      make_fused(instruction);
      instruction.inputs[1] = of(1)->second.second;
    } else if (instruction.is("_View") && of(0) != narrow.end()) {
      const auto& [cast, source] = of(0)->second;
      narrow[instruction.outputs[0]] = {cast, narrow_twin(instruction, source)};
    } else if (instruction.is("GatherV2") && of(0) != narrow.end()) {
      auto [cast, source] = of(0)->second;
      cast.inputs = {narrow_twin(instruction, source)};
      cast.outputs = instruction.outputs;
      instruction = std::move(cast);
    }
    code.push_back(std::move(instruction));
  }
  program.code = std::move(code);
}

}  // namespace hansa::engine
