#include <set>

#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {
namespace {

using Roles = std::vector<std::pair<Role, std::optional<Id>>>;

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program) {
    for (const Instruction& instruction : program.code) {
      if (instruction.is("Mul"))
        factors_.insert(instruction.inputs.begin(), instruction.inputs.end());
    }
  }

  void run() {
    for (Instruction& instruction : program_.code) {
      if (!program_.is_static_float(instruction)) continue;
      const bool adds = instruction.is("AddV2") || instruction.is("Add");
      if (instruction.is("Relu")) {
        absorb_relu(instruction);
      } else if (instruction.is("BiasAdd")) {
        if (get_attr<std::string>(*instruction.attrs, "data_format") == "NHWC") {
          absorb_bias(instruction, 0);
        }
      } else if (instruction.is("Sub")) {
        absorb_addend(instruction, 1);
      } else if (adds && !absorb_bias(instruction, 0) && !absorb_bias(instruction, 1) &&
                 !absorb_addend(instruction, 1)) {
        absorb_addend(instruction, 0);
      }
    }
  }

 private:
  const Shape& shape(Id id) const { return program_.values[id].shape; }

  const Instruction* source(Id value, std::string_view op) const {
    const Instruction* found = uses_.sole_source(value, op);
    return found != nullptr && program_.is_static_float(*found) ? found : nullptr;
  }

  /// The matrix product or the convolution that makes the value for nobody else, unless it has one
  /// of those roles.
  const Instruction* product(Id value, std::initializer_list<Role> unless) const {
    const Instruction* found = source(value, "MatMul");
    for (const char* op : {"_FusedMatMul", "_FusedConv2D"}) {
      if (found == nullptr) found = uses_.sole_source(value, op);
    }
    if (found == nullptr) {
      found = source(value, "Conv2D");
      const bool is_grouped =
          found != nullptr && shape(found->inputs[0])[3] != shape(found->inputs[1])[2];
      return is_grouped ? nullptr : found;
    }
    const auto has = [&](Role role) { return has_role(*found, role); };
    return std::ranges::any_of(unless, has) ? nullptr : found;
  }

  /// Makes `last` do the work of `earlier` too.
  static bool absorb(Instruction& last, const Instruction* earlier, const Roles& roles) {
    if (earlier == nullptr) return false;
    std::vector<Id> outputs = std::move(last.outputs);
    last = *earlier;
    last.outputs = std::move(outputs);
    for (const auto& [role, value] : roles) add_role(last, role, value);
    return true;
  }

  void absorb_relu(Instruction& relu) const {
    absorb(relu, product(relu.inputs[0], {Role::kRelu}), {{Role::kRelu, std::nullopt}});
  }

  /// `side` is the input that may be the product.
  bool absorb_bias(Instruction& add, size_t side) const {
    const Id bias = add.inputs[1 - side];
    const Instruction* found = product(add.inputs[side], {Role::kBias, Role::kRelu});
    if (found == nullptr || shape(add.outputs[0]) != shape(add.inputs[side])) return false;
    const int64_t width = shape(add.outputs[0])[-1];
    if (shape(bias).is_scalar() || shape(bias)[-1] != width || shape(bias).elements() != width)
      return false;
    return absorb(add, found, {{Role::kBias, bias}});
  }

  bool absorb_addend(Instruction& add, size_t side) const {
    const Id addend = add.inputs[1 - side];
    Roles roles = {{Role::kAddend, addend}};
    bool negated = add.is("Sub");
    const auto without_sign = [&](Id value) {
      const Instruction* negation = source(value, "Neg");
      negated = negated != (negation != nullptr);
      return negation == nullptr ? value : negation->inputs[0];
    };
    Id term = without_sign(add.inputs[side]);
    if (const Instruction* scaling = source(term, "Mul")) {
      const size_t scale = shape(scaling->inputs[0]).is_scalar() ? 0 : 1;
      if (!shape(scaling->inputs[scale]).is_scalar()) return false;
      term = without_sign(scaling->inputs[1 - scale]);
      roles.emplace_back(Role::kScale, scaling->inputs[scale]);
    }
    if (negated) roles.emplace_back(Role::kNegated, std::nullopt);
    const Instruction* found = product(term, {Role::kAddend, Role::kRelu});
    if (found == nullptr || !is_matrix_product(program_, *found) ||
        shape(addend) != shape(found->outputs[0]))
      return false;
    // A bias is not scaled.
    if (roles.size() > 1 && has_role(*found, Role::kBias)) return false;
    // A sum with a weights' gradient costs less in an optimizer's chain, where there is one: if it
    // is then scaled, as momentum's is, or if the addend is, as a weight decay's is.
    if (get_attr<bool>(*found->attrs, "transpose_a") &&
        (factors_.contains(add.outputs[0]) || source(addend, "Mul") != nullptr))
      return false;
    return absorb(add, found, roles);
  }

  Program& program_;
  Uses uses_;
  std::set<Id> factors_;
};

}  // namespace

void fuse_products(Program& program) { Fuser(program).run(); }

}  // namespace hansa::engine
