#include <limits>
#include <numeric>

#include "hansa/backends/cpu/arena_layout.h"
#include "hansa/backends/cpu/plan.h"

namespace hansa::engine {
namespace {

constexpr size_t kForever = std::numeric_limits<size_t>::max();

/// A value and its static views share one buffer, and are known by the first of them: their root.
class MemoryPlanner {
 public:
  explicit MemoryPlanner(Plan& plan)
      : plan_(plan),
        program_(plan.program),
        roots_(program_.values.size()),
        last_use_(roots_.size()),
        buffer_last_use_(roots_.size()),
        reads_(roots_.size()),
        freed_(roots_.size()) {
    std::iota(roots_.begin(), roots_.end(), Id{0});
    plan_.homes.resize(roots_.size());
  }

  void run() {
    find_lifetimes();
    for (size_t index = plan_.steps.size(); index-- > 0;) own_donors(index);
    size_t scratch = 0;
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      place_outputs(index);
      release_dead(index);
      scratch = std::max(scratch, plan_.steps[index].kernel.scratch_bytes);
    }
    plan_.scratch_offset = arena_.size();
    plan_.arena_bytes = arena_.size() + scratch;
    finish_results();
    std::erase_if(plan_.steps, [&](const Step& step) {
      return step.kind == Step::Kind::kView &&
             kind(step.instruction->outputs[0]) == Home::Kind::kArena;
    });
  }

 private:
  Home::Kind& kind(Id id) { return plan_.homes[roots_[id]].kind; }
  size_t bytes(Id id) const {
    return program_.values[id].shape.elements() * size_of(program_.values[id].dtype);
  }

  void use(Id id, size_t when, bool escapes) {
    if (kind(id) == Home::Kind::kUnused) kind(id) = Home::Kind::kConstant;
    if (escapes && kind(id) == Home::Kind::kArena) kind(id) = Home::Kind::kOwned;
    last_use_[id] = when;
    buffer_last_use_[roots_[id]] = when;
  }

  void find_lifetimes() {
    for (const Id id : program_.parameters) kind(id) = Home::Kind::kOwned;
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      const Step& step = plan_.steps[index];
      const Instruction& instruction = *step.instruction;
      const bool keeps =
          step.kind == Step::Kind::kProduce ||
          (step.kind == Step::Kind::kDynamic && instruction.op->kind == OpKind::kView);
      for (const Id id : instruction.inputs) use(id, index, keeps);
      for (const Id id : instruction.outputs) {
        if (step.kind == Step::Kind::kView &&
            kind(instruction.inputs[0]) != Home::Kind::kConstant) {
          roots_[id] = roots_[instruction.inputs[0]];
        } else {
          const bool fixed =
              step.kind == Step::Kind::kKernel && is_plain(program_.values[id].dtype);
          kind(id) = fixed ? Home::Kind::kArena : Home::Kind::kOwned;
        }
        use(id, index, false);
      }
    }
    for (const Id id : program_.results) use(id, kForever, true);
  }

  /// The inputs of a step whose buffers die there and could hold one of its outputs.
  std::vector<Id> donors(size_t index, int output) {
    const Step& step = plan_.steps[index];
    const std::vector<Id>& inputs = step.instruction->inputs;
    const TensorInfo& wanted = program_.values[step.instruction->outputs[output]];
    std::vector<Id> found;
    for (const Reuse& reuse : step.kernel.reuse) {
      const Id id = inputs[reuse.input];
      const TensorInfo& info = program_.values[id];
      if (reuse.output != output || info.dtype != wanted.dtype ||
          info.shape.elements() != wanted.shape.elements())
        continue;
      const bool read_once =
          std::ranges::count(inputs, roots_[id], [&](Id other) { return roots_[other]; }) == 1;
      if (read_once && buffer_last_use_[roots_[id]] == index && kind(id) != Home::Kind::kConstant)
        found.push_back(id);
    }
    return found;
  }

  /// An owned output with no owned input to take over makes one, so that a chain of updates that
  /// ends in a result stays in one buffer. So does a choice between a new value and the old one,
  /// which its caller usually still holds: the new one would stay in the arena as another copy.
  void own_donors(size_t index) {
    const Step& step = plan_.steps[index];
    if (step.kind != Step::Kind::kKernel) return;
    const bool chooses = step.instruction->is("SelectV2");
    for (int output = 0; output < std::ssize(step.instruction->outputs); ++output) {
      if (kind(step.instruction->outputs[output]) != Home::Kind::kOwned) continue;
      const std::vector<Id> found = donors(index, output);
      const auto is_owned = [&](Id id) { return kind(id) == Home::Kind::kOwned; };
      if (!found.empty() && (chooses || std::ranges::none_of(found, is_owned)))
        kind(found[0]) = Home::Kind::kOwned;
    }
  }

  void place_outputs(size_t index) {
    Step& step = plan_.steps[index];
    for (int output = 0; output < std::ssize(step.instruction->outputs); ++output) {
      const Id id = step.instruction->outputs[output];
      plan_.homes[id] = plan_.homes[roots_[id]];
      if (step.kind != Step::Kind::kKernel) continue;
      std::vector<Id> found = donors(index, output);
      std::erase_if(found,
                    [&](Id donor) { return kind(donor) != kind(id) || freed_[roots_[donor]]; });
      if (kind(id) == Home::Kind::kOwned) {
        step.owned_outputs.push_back({id, std::move(found)});
      } else if (found.empty()) {
        plan_.homes[id].offset = arena_.allocate(bytes(id));
      } else {
        plan_.homes[id].offset = plan_.homes[found[0]].offset;
        freed_[roots_[found[0]]] = true;
      }
    }
  }

  void release_dead(size_t index) {
    Step& step = plan_.steps[index];
    const std::vector<Id>& inputs = step.instruction->inputs;
    for (const Id id : inputs) ++reads_[id];
    for (const Id id : inputs) {
      step.last_use.push_back(
          kind(id) == Home::Kind::kOwned && last_use_[id] == index && reads_[id] == 1 ? 1 : 0);
    }
    for (const Id id : inputs) reads_[id] = 0;
    for (const auto* ids : {&inputs, &step.instruction->outputs}) {
      for (const Id id : *ids) {
        const Id root = roots_[id];
        if (kind(id) == Home::Kind::kOwned && last_use_[id] == index) step.releases.push_back(id);
        if (kind(id) == Home::Kind::kArena && buffer_last_use_[root] == index && !freed_[root]) {
          arena_.free(plan_.homes[root].offset, bytes(root));
          freed_[root] = true;
        }
      }
    }
  }

  void finish_results() {
    for (const Id id : program_.results) ++reads_[id];
    for (const Id id : program_.results) {
      plan_.moves_result.push_back(--reads_[id] == 0 && kind(id) == Home::Kind::kOwned ? 1 : 0);
    }
  }

  Plan& plan_;
  const Program& program_;
  std::vector<Id> roots_;
  std::vector<size_t> last_use_;
  std::vector<size_t> buffer_last_use_;
  /// A counter per value, zero between uses.
  std::vector<int> reads_;
  /// Whether an arena buffer has been freed or taken over.
  std::vector<bool> freed_;
  ArenaLayout arena_;
};

}  // namespace

void plan_memory(Plan& plan) { MemoryPlanner(plan).run(); }

}  // namespace hansa::engine
