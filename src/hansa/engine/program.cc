#include "hansa/engine/program.h"

namespace hansa::engine {

std::vector<TensorInfo> Program::infos(const std::vector<Id>& ids) const {
  std::vector<TensorInfo> list;
  list.reserve(ids.size());
  for (const Id id : ids) list.push_back(values[id]);
  return list;
}

bool Program::is_static(const Instruction& instruction) const {
  const auto has_shape = [&](Id id) { return values[id].shape.is_static(); };
  const auto has_value = [&](int input) {
    const std::vector<Id>& inputs = instruction.inputs;
    return values[inputs[input < 0 ? std::ssize(inputs) + input : input]].value.is_valid();
  };
  return instruction.op->kind != OpKind::kProduce &&
         std::ranges::all_of(instruction.inputs, has_shape) &&
         std::ranges::all_of(instruction.outputs, has_shape) &&
         std::ranges::all_of(instruction.op->value_inputs, has_value);
}

bool Program::is_static_float(const Instruction& instruction) const {
  const auto is_float = [&](Id id) { return values[id].dtype == DType::kFloat32; };
  return std::ranges::all_of(instruction.inputs, is_float) &&
         std::ranges::all_of(instruction.outputs, is_float) && is_static(instruction);
}

std::string to_string(const Program& program) {
  const auto declared = [&](const std::vector<Id>& ids) {
    std::vector<std::string> parts;
    parts.reserve(ids.size());
    for (const Id id : ids) parts.push_back(fmt::format("%{}:{}", id, program.values[id].spec()));
    return join(parts);
  };
  const auto used = [&](const std::vector<Id>& ids) {
    std::vector<std::string> parts;
    for (const Id id : ids) {
      const Tensor& value = program.values[id].value;
      parts.push_back(value.is_valid() ? to_string(value, 4) : fmt::format("%{}", id));
    }
    return join(parts);
  };
  std::string text = fmt::format("parameters {}\n", declared(program.parameters));
  for (const Instruction& instruction : program.code) {
    text += fmt::format("{} = {}({})\n", declared(instruction.outputs), instruction.op->name(),
                        used(instruction.inputs));
  }
  return text + fmt::format("return {}\n", used(program.results));
}

void verify(const Program& program) {
  std::vector<bool> defined(program.values.size());
  const auto define = [&](Id id) {
    HANSA_CHECK(!defined[id]);
    defined[id] = true;
  };
  const auto use = [&](Id id) { HANSA_CHECK(defined[id] || program.values[id].value.is_valid()); };
  std::ranges::for_each(program.parameters, define);
  for (const Instruction& instruction : program.code) {
    std::ranges::for_each(instruction.inputs, use);
    std::ranges::for_each(instruction.outputs, define);
  }
  std::ranges::for_each(program.results, use);
}

Uses::Uses(Program& program) : counts_(program.values.size()), sources_(program.values.size()) {
  for (Instruction& instruction : program.code) {
    for (const Id id : instruction.inputs) ++counts_[id];
    for (const Id id : instruction.outputs) sources_[id] = &instruction;
  }
  for (const Id id : program.results) ++counts_[id];
}

Instruction* Uses::source(Id value, std::string_view op_name) const {
  Instruction* maker = sources_[value];
  return maker != nullptr && maker->is(op_name) ? maker : nullptr;
}

Instruction* Uses::sole_source(Id value, std::string_view op_name) const {
  return counts_[value] == 1 ? source(value, op_name) : nullptr;
}

OpDef fused_op(std::string name, std::function<Kernel(const OpCall&)> prepare) {
  return {.prepare = std::move(prepare), .signature = {.name = std::move(name)}};
}

}  // namespace hansa::engine
