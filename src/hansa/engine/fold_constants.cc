#include "hansa/engine/evaluate.h"
#include "hansa/engine/passes.h"
#include "hansa/engine/rewriter.h"
#include "hansa/graph/node.h"

namespace hansa::engine {
namespace {

// Each plan keeps its constants, so a large one is cheaper to compute again.
constexpr int64_t kLargestFolded = 4096;

const OpDef& view_op() {
  static const OpDef op{.kind = OpKind::kView, .signature = {.name = "_View"}};
  return op;
}

class Folder {
 public:
  explicit Folder(Program& program) : program_(program), rewriter_(program) {}

  void run() {
    rewriter_.run([&](Instruction& instruction) {
      try {
        return at_node(instruction, [&] { return visit(instruction); });
      } catch (const ValueError&) {
        // A run would have stopped there first, and its message tells the cause.
        if (failing_) at_node(*failing_, [&] { evaluate_now(*failing_); });
        throw;
      }
    });
  }

 private:
  template <typename Work>
  static auto at_node(const Instruction& node, const Work& work) -> decltype(work()) {
    return with_context([&] { return describe_node(node.name, node.op->name()); }, work);
  }

  TensorInfo& info(Id id) { return program_.values[id]; }

  bool visit(Instruction& instruction) {
    std::vector<TensorInfo> outputs =
        infer(program_, instruction, program_.infos(instruction.inputs));
    for (size_t index = 0; index < outputs.size(); ++index)
      info(instruction.outputs[index]) = std::move(outputs[index]);
    if (!failing_ && instruction.is("Assert") && all_known(instruction.inputs) &&
        !info(instruction.inputs[0]).value.item<bool>()) {
      failing_ = instruction;
    }
    if (instruction.is_stateful()) return true;
    if (all_known(instruction.outputs) || compute(instruction)) return false;
    if (instruction.is("Identity") || instruction.is("IdentityN")) {
      for (size_t index = 0; index < instruction.outputs.size(); ++index) {
        rewriter_.replace(instruction.outputs[index], instruction.inputs[index]);
      }
      return false;
    }
    const std::optional<Id> source = copied_input(instruction);
    if (!source) return true;
    if (info(*source).shape == info(instruction.outputs[0]).shape) {
      rewriter_.replace(instruction.outputs[0], *source);
      return false;
    }
    instruction.op = &view_op();
    instruction.inputs = {*source};
    return true;
  }

  bool all_known(const std::vector<Id>& ids) {
    return std::ranges::all_of(ids, [&](Id id) { return info(id).value.is_valid(); });
  }

  void evaluate_now(const Instruction& instruction) {
    std::vector<Tensor*> inputs;
    std::vector<Tensor*> outputs;
    for (const Id id : instruction.inputs) inputs.push_back(&info(id).value);
    for (const Id id : instruction.outputs) outputs.push_back(&info(id).value);
    evaluate(program_, instruction, {inputs, outputs});
  }

  bool compute(const Instruction& instruction) {
    const auto is_small = [&](Id id) { return info(id).shape.elements() <= kLargestFolded; };
    if (!all_known(instruction.inputs) || !program_.is_static(instruction)) return false;
    if (instruction.op->kind != OpKind::kView &&
        !std::ranges::all_of(instruction.outputs, is_small))
      return false;
    try {
      evaluate_now(instruction);
      return true;
    } catch (const ExecutionError&) {
      // The fault is reported if the instruction turns out to be needed.
      for (const Id id : instruction.outputs) info(id).value.reset();
      return false;
    }
  }

  /// The input whose elements the only output repeats, if there is one.
  std::optional<Id> copied_input(const Instruction& instruction) {
    if (instruction.outputs.size() != 1 || instruction.inputs.empty() ||
        !program_.is_static(instruction))
      return std::nullopt;
    const TensorInfo& output = info(instruction.outputs[0]);
    const auto is_same_size = [&](size_t input) {
      const TensorInfo& candidate = info(instruction.inputs[input]);
      return candidate.dtype == output.dtype &&
             candidate.shape.elements() == output.shape.elements();
    };
    if (instruction.op->kind == OpKind::kView ||
        (instruction.op->copies_if_same_size && is_same_size(0))) {
      return instruction.inputs[0];
    }
    if (!instruction.is("Mul") || output.dtype != DType::kFloat32) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const Tensor& factor = info(instruction.inputs[1 - side]).value;
      if (factor.is_valid() && factor.size() == 1 && factor.item<float>() == 1 &&
          is_same_size(side)) {
        return instruction.inputs[side];
      }
    }
    return std::nullopt;
  }

  Program& program_;
  Rewriter rewriter_;
  /// The first assertion that is known to fail.
  std::optional<Instruction> failing_;
};

}  // namespace

void fold_constants(Program& program) { Folder(program).run(); }

}  // namespace hansa::engine
