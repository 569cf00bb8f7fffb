#include <algorithm>

#include "hansa/engine/passes.h"
#include "hansa/engine/rewriter.h"

namespace hansa::engine {
namespace {

class Collapser {
 public:
  explicit Collapser(Program& program)
      : program_(program), rewriter_(program), makers_(program.values.size()) {}

  void run() {
    rewriter_.run([&](Instruction& instruction) {
      const bool is_view = instruction.is("_View");
      if (!is_view && !(instruction.is("Transpose") && program_.is_static(instruction)))
        return true;
      const Id output = instruction.outputs[0];
      if (is_view ? joins_views(instruction) : joins_transposes(instruction)) {
        rewriter_.replace(output, instruction.inputs[0]);
        return false;
      }
      makers_[output] = &instruction;
      return true;
    });
  }

 private:
  const Instruction* maker(Id value, std::string_view op) const {
    const Instruction* found = makers_[value];
    return found != nullptr && found->is(op) ? found : nullptr;
  }

  std::vector<int32_t> order_of(const Instruction& transpose) const {
    const int rank = program_.values[transpose.outputs[0]].shape.rank();
    std::vector<int32_t> order;
    for (const int64_t axis : program_.values[transpose.inputs[1]].value.to_integers())
      order.push_back(normalize_axis(axis, rank));
    return order;
  }

  // Each gives whether the instruction then changes nothing.

  bool joins_views(Instruction& view) const {
    if (const Instruction* earlier = maker(view.inputs[0], "_View")) view.inputs = earlier->inputs;
    return program_.values[view.inputs[0]].shape == program_.values[view.outputs[0]].shape;
  }

  bool joins_transposes(Instruction& transpose) {
    std::vector<int32_t> order = order_of(transpose);
    if (const Instruction* earlier = maker(transpose.inputs[0], "Transpose")) {
      const std::vector<int32_t> first = order_of(*earlier);
      for (int32_t& axis : order) axis = first[axis];
      const Tensor joint = Tensor::vector(order);
      transpose.inputs = {earlier->inputs[0],
                          program_.add_value({joint.dtype(), joint.shape(), joint})};
      Attrs attrs = *transpose.attrs;
      attrs["Tperm"] = joint.dtype();
      transpose.attrs = std::make_shared<const Attrs>(std::move(attrs));
    }
    return std::ranges::is_sorted(order);
  }

  Program& program_;
  Rewriter rewriter_;
  std::vector<const Instruction*> makers_;
};

}  // namespace

void collapse_transposes(Program& program) { Collapser(program).run(); }

}  // namespace hansa::engine
