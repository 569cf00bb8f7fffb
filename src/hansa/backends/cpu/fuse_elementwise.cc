#include "hansa/backends/cpu/elementwise_chain.h"
#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {
namespace {

bool can_join_chain(const Program& program, const Instruction& instruction) {
  if (std::holds_alternative<std::monostate>(instruction.op->loop) ||
      !program.is_static_float(instruction))
    return false;
  const int64_t size = program.values[instruction.outputs[0]].shape.elements();
  return std::ranges::all_of(instruction.inputs, [&](Id id) {
    const int64_t given = program.values[id].shape.elements();
    return given == size || given == 1;
  });
}

/// A group will run where its last member stands. So once an outsider has read one of its values,
/// it is closed and takes no later member.
struct Group {
  std::vector<size_t> members;
  bool open = true;
};

std::vector<Group> find_groups(const Program& program) {
  std::vector<Group> groups(program.code.size());
  // The group, known by its last member, that makes each value.
  std::vector<Group*> makers(program.values.size());
  for (size_t index = 0; index < program.code.size(); ++index) {
    const Instruction& instruction = program.code[index];
    const bool joins = can_join_chain(program, instruction);
    Group& group = groups[index];
    for (const Id id : instruction.inputs) {
      Group* maker = makers[id];
      if (maker == nullptr || maker == &group) continue;
      if (joins && maker->open &&
          program.values[id].shape == program.values[instruction.outputs[0]].shape &&
          group.members.size() + maker->members.size() < kLongestChain) {
        for (const size_t member : std::exchange(maker->members, {})) {
          group.members.push_back(member);
          makers[program.code[member].outputs[0]] = &group;
        }
      } else {
        maker->open = false;
      }
    }
    if (!joins) continue;
    group.members.push_back(index);
    std::ranges::sort(group.members);
    makers[instruction.outputs[0]] = &group;
  }
  return groups;
}

}  // namespace

void fuse_elementwise(Program& program) {
  const Uses uses(program);
  for (const Group& group : find_groups(program)) {
    if (group.members.size() < 2) continue;
    std::vector<const Instruction*> members;
    for (const size_t index : group.members) members.push_back(&program.code[index]);
    std::vector<Id> outputs;
    for (const Instruction* maker : members) {
      int64_t inside = 0;
      for (const Instruction* reader : members)
        inside += std::ranges::count(reader->inputs, maker->outputs[0]);
      if (uses.count(maker->outputs[0]) > inside) outputs.push_back(maker->outputs[0]);
    }
    Instruction chain = chain_instruction(program, members, outputs);
    for (const size_t index : group.members) program.code[index].op = nullptr;
    program.code[group.members.back()] = std::move(chain);
  }
  std::erase_if(program.code,
                [](const Instruction& instruction) { return instruction.op == nullptr; });
}

}  // namespace hansa::engine
