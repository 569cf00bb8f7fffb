#include "hansa/backends/cpu/early_values.h"
#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/weight_pass.h"
#include "hansa/ops/matmul.h"

namespace hansa::engine {
namespace {

bool reads(const Instruction& instruction, Id value) {
  return std::ranges::count(instruction.inputs, value) > 0;
}

kernels::GemmShape shape_of(const Program& program, const Instruction& product) {
  std::vector<TensorInfo> outputs = program.infos(product.outputs);
  return internal::resolve_matmul(
      {product.name, *product.attrs, program.infos(product.inputs), outputs});
}

bool has_any_role(const Instruction& product, std::initializer_list<Role> roles) {
  return std::ranges::any_of(roles, [&](Role role) { return has_role(product, role); });
}

bool is_weight_gradient(const Program& program, const Instruction& product) {
  if (!is_matrix_product(program, product) || has_any_role(product, {Role::kBias, Role::kRelu}))
    return false;
  const kernels::GemmShape shape = shape_of(program, product);
  return shape.transpose_a && shape.k <= kernels::WeightPass::kLargestBatch &&
         kernels::suits_nonzeros(shape);
}

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program) {}

  /// It leaves this object of no further use.
  void fuse(Instruction& product) {
    Instruction* chain = nullptr;
    if (!has_role(product, Role::kAddend)) {
      chain = sole_reader(product.outputs[0]);
      if (chain == nullptr || !chain->is("_FusedElementwise")) return;
    }
    Instruction& update = chain != nullptr ? *chain : product;
    Instruction* input_gradient = find_input_gradient(product, update);
    if (chain == nullptr && input_gradient == nullptr) return;
    Instruction pass = weight_pass(product, chain, input_gradient);
    product.op = update.op = nullptr;
    (input_gradient != nullptr ? *input_gradient : update) = std::move(pass);
    std::erase_if(program_.code, [](const Instruction& old) { return old.op == nullptr; });
    if (input_gradient != nullptr) restore_order(program_);
  }

 private:
  Instruction* sole_reader(Id value) const {
    if (uses_.count(value) != 1) return nullptr;
    const auto found = std::ranges::find_if(
        program_.code, [&](const Instruction& reader) { return reads(reader, value); });
    return found == program_.code.end() ? nullptr : &*found;
  }

  Id unviewed(Id value) const {
    while (const Instruction* view = uses_.source(value, "_View")) value = view->inputs[0];
    return value;
  }

  /// Whether `gradient` is read only to be set to zero wherever `input` is zero.
  bool is_masked(Id gradient, Id input) const {
    const Instruction* reader = sole_reader(gradient);
    if (reader == nullptr) return false;
    if (reader->is("_View")) return is_masked(reader->outputs[0], input);
    return reader->is("ReluGrad") && unviewed(reader->inputs[1]) == unviewed(input);
  }

  /// Whether the update can be done as early as `first`, and still in place.
  bool can_join(const Instruction* first, const Instruction& update) const {
    std::vector<bool> late(program_.values.size());
    const auto waits = [&](const Instruction& instruction) {
      return std::ranges::any_of(instruction.inputs, [&](Id id) { return bool{late[id]}; });
    };
    late[first->outputs[0]] = true;
    for (const Instruction* next = first + 1; next < &update; ++next) {
      if (reads(*next, first->inputs[1])) return false;
      if (!next->is_stateful() && !waits(*next)) continue;
      for (const Id id : next->outputs) late[id] = true;
    }
    return first < &update && !waits(update);
  }

  Instruction* find_input_gradient(const Instruction& product, const Instruction& update) const {
    for (Instruction& other : program_.code) {
      if (!is_matrix_product(program_, other) || other.inputs[0] != product.inputs[1] ||
          has_any_role(other, {Role::kBias, Role::kRelu, Role::kAddend}))
        continue;
      const kernels::GemmShape shape = shape_of(program_, other);
      const Id weights = other.inputs[1];
      if (!shape.transpose_a && shape.transpose_b && !shape.in_bfloat16 &&
          program_.values[weights].shape == program_.values[product.outputs[0]].shape &&
          reads(update, weights) && is_masked(other.outputs[0], product.inputs[0]) &&
          can_join(&other, update))
        return &other;
    }
    return nullptr;
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void fuse_weight_passes(Program& program) {
  std::vector<Id> gradients;
  for (const Instruction& instruction : program.code) {
    if (is_weight_gradient(program, instruction)) gradients.push_back(instruction.outputs[0]);
  }
  for (const Id gradient : gradients) {
    const auto product = std::ranges::find_if(program.code, [&](const Instruction& maker) {
      return is_matrix_product(program, maker) && maker.outputs[0] == gradient;
    });
    if (product != program.code.end()) Fuser(program).fuse(*product);
  }
  // A pass has no use for its products' flags of live rows.
  if (!gradients.empty()) remove_dead_code(program);
}

}  // namespace hansa::engine
