// The plan's memory peaks where its gradients begin. The code before that place is cut into
// segments. What only later code reads of a segment is dropped, and the segment runs again, as far
// as needed, just before the first such reader.
#include <cmath>
#include <numeric>

#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {
namespace {

// Smaller values are not worth computing again.
constexpr int64_t kFewestBytes = 4096;
constexpr size_t kNowhere = SIZE_MAX;

/// A draw that has no seed of its own depends only on the call and the node.
bool is_repeatable(const Program& program, const Instruction& instruction) {
  const auto is_unseeded = [&](const char* name) { return instruction.attrs->at(name) == Attr(0); };
  return program.is_static(instruction) &&
         (!instruction.is_stateful() ||
          (instruction.is("RandomUniform") && is_unseeded("seed") && is_unseeded("seed2")));
}

class Recomputer {
 public:
  explicit Recomputer(Program& program)
      : program_(program),
        made_at_(program.values.size(), kNowhere),
        roots_(program.values.size()),
        last_use_(program.values.size()) {
    std::iota(roots_.begin(), roots_.end(), Id{0});
    for (size_t at = 0; at < program.code.size(); ++at) {
      const Instruction& instruction = program.code[at];
      for (const Id id : instruction.inputs) last_use_[roots_[id]] = at;
      for (const Id id : instruction.outputs) {
        made_at_[id] = last_use_[id] = at;
        if (instruction.op->kind == OpKind::kView) roots_[id] = roots_[instruction.inputs[0]];
      }
    }
    for (const Id id : program.results) last_use_[roots_[id]] = kNowhere;
  }

  void run(int64_t budget) {
    const std::vector<int64_t> held = profile(last_use_);
    turn_ = std::ranges::max_element(held) - held.begin();
    if (held[turn_] <= budget) return;
    cut_segments(held[turn_]);
    rewrite();
  }

 private:
  /// A view has none of its own, and a result is needed whatever is done here.
  int64_t bytes(Id id) const {
    const TensorInfo& info = program_.values[id];
    if (made_at_[id] == kNowhere || roots_[id] != id || last_use_[id] == kNowhere) return 0;
    return std::max<int64_t>(info.shape.elements(), 0) * static_cast<int64_t>(size_of(info.dtype));
  }

  /// The bytes that are held as each instruction begins, if values live until `ends`.
  std::vector<int64_t> profile(const std::vector<size_t>& ends) const {
    std::vector<int64_t> held(program_.code.size() + 1);
    for (Id id = 0; id < std::ssize(ends); ++id) {
      if (bytes(id) == 0 || ends[id] < made_at_[id]) continue;
      held[made_at_[id] + 1] += bytes(id);
      held[ends[id] + 1] -= bytes(id);
    }
    std::partial_sum(held.begin(), held.end(), held.begin());
    return held;
  }

  /// With about the root of the layers in each, and where the least is passed on.
  void cut_segments(int64_t peak) {
    early_use_.assign(last_use_.size(), 0);
    std::vector<int64_t> kept_before(turn_ + 1);
    for (size_t at = 0; at < turn_; ++at) {
      for (const Id id : program_.code[at].inputs) early_use_[roots_[id]] = at;
      kept_before[at + 1] = kept_before[at];
      for (const Id id : program_.code[at].outputs)
        kept_before[at + 1] += last_use_[id] >= turn_ ? bytes(id) : 0;
    }
    const std::vector<int64_t> passed = profile(early_use_);
    std::vector<int64_t> sorted(passed.begin(), passed.begin() + static_cast<ptrdiff_t>(turn_) + 1);
    std::ranges::sort(sorted);
    const auto size = std::max(
        kFewestBytes, static_cast<int64_t>(std::sqrt(static_cast<double>(peak) *
                                                     static_cast<double>(sorted[turn_ / 10]))));
    segment_end_.assign(turn_, 0);
    // The last segment would run again at once, so it is left alone.
    for (size_t begin = 0; kept_before[turn_] - kept_before[begin] > 3 * size / 2;) {
      const auto place = [&](int64_t more) -> size_t {
        return std::ranges::lower_bound(kept_before, kept_before[begin] + more) -
               kept_before.begin();
      };
      size_t end = place(size / 2);
      for (size_t at = end; at < place(3 * size / 2); ++at)
        end = passed[at] < passed[end] ? at : end;
      for (; begin < end; ++begin) segment_end_[begin] = end;
    }
  }

  bool is_dropped(Id id) const {
    const Id root = roots_[id];
    const size_t at = made_at_[root];
    return at < turn_ && bytes(root) > 0 &&
           (bytes(root) >= kFewestBytes || last_use_[root] < turn_) &&
           std::max(at, early_use_[root]) < segment_end_[at] &&
           is_repeatable(program_, program_.code[at]) &&
           is_repeatable(program_, program_.code[made_at_[id]]) && made_at_[id] < turn_;
  }

  /// Adds the instructions that make a dropped value again, after those that they need.
  void make_again(Id wanted, std::vector<Instruction>& code) {
    std::vector<Id> stack = {wanted};
    const auto is_missing = [&](Id id) { return is_dropped(id) && !again_.contains(id); };
    while (!stack.empty()) {
      Instruction copy = program_.code[made_at_[stack.back()]];
      if (const auto missing = std::ranges::find_if(copy.inputs, is_missing);
          missing != copy.inputs.end()) {
        stack.push_back(*missing);
        continue;
      }
      for (Id& id : copy.inputs) id = is_dropped(id) ? again_.at(id) : id;
      for (Id& id : copy.outputs) {
        const Id fresh = program_.add_value(program_.values[id]);
        again_[id] = fresh;
        id = fresh;
      }
      code.push_back(std::move(copy));
      stack.pop_back();
    }
  }

  void rewrite() {
    std::vector<Instruction> code;
    for (size_t at = 0; at < program_.code.size(); ++at) {
      Instruction instruction = program_.code[at];
      for (Id& id : instruction.inputs) {
        if (at < turn_ || !is_dropped(id)) continue;
        if (!again_.contains(id)) make_again(id, code);
        id = again_.at(id);
      }
      code.push_back(std::move(instruction));
    }
    program_.code = std::move(code);
  }

  Program& program_;
  std::vector<size_t> made_at_;
  /// The value that a view shows. Uses are noted there.
  std::vector<Id> roots_;
  std::vector<size_t> last_use_;
  size_t turn_ = 0;
  /// The last use before the turn.
  std::vector<size_t> early_use_;
  /// For each instruction before the turn. Zero in the last segment.
  std::vector<size_t> segment_end_;
  std::map<Id, Id> again_;
};

}  // namespace

void recompute_activations(Program& program, int64_t budget) {
  if (!program.code.empty()) Recomputer(program).run(budget);
}

}  // namespace hansa::engine
