#include "hansa/backends/cpu/early_values.h"
#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/kernels/classifier.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/labels.h"
#include "hansa/ops/matmul.h"

namespace hansa::engine {
namespace {

// With fewer, the logits cost little beside the products.
constexpr int64_t kFewestClasses = 2048;

// The inputs are x, the weights and the labels, and the output is the loss. These attributes give
// the positions of any further ones.
constexpr const char* kBias = "#bias";
constexpr const char* kLive = "#live";
constexpr const char* kLossGrad = "#loss_grad";
constexpr const char* kXGrad = "#x_grad";
constexpr const char* kWeightGrad = "#weight_grad";
constexpr const char* kBiasGrad = "#bias_grad";

Kernel prepare_classifier(const OpCall& call) {
  const auto run = [shape = internal::resolve_matmul(call),
                    attrs = call.attrs](const KernelContext& c) {
    const auto in = [&](const char* role) {
      return attrs.contains(role) ? c.input(get_attr<int64_t>(attrs, role)).raw() : nullptr;
    };
    const auto out = [&](const char* role) {
      return attrs.contains(role) ? c.out<float>(get_attr<int64_t>(attrs, role)) : nullptr;
    };
    auto* const labels = static_cast<int64_t*>(c.scratch);
    internal::read_labels(c.input(2), shape.n, labels);
    kernels::classify(
        {shape, c.in<float>(0), c.input(1).raw(), static_cast<const float*>(in(kBias)), labels,
         static_cast<const bool*>(in(kLive)), static_cast<const float*>(in(kLossGrad)),
         c.out<float>(), out(kXGrad), out(kWeightGrad), out(kBiasGrad)});
  };
  return {.run = run, .scratch_bytes = call.shape(2).elements() * sizeof(int64_t)};
}

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program),
        uses_(program),
        early_(find_early_values(program)),
        readers_(program.values.size()) {
    for (Instruction& instruction : program.code) {
      for (const Id id : instruction.inputs) readers_[id].push_back(&instruction);
    }
  }

  bool fuse(Instruction& loss) {
    static const OpDef op = fused_op("_FusedClassifier", prepare_classifier);
    const Instruction* bias = uses_.sole_source(loss.inputs[0], "BiasAdd");
    const Id product = bias == nullptr ? loss.inputs[0] : bias->inputs[0];
    layer_ = uses_.sole_source(product, "_FusedMatMul");
    if (layer_ == nullptr) layer_ = uses_.sole_source(product, "MatMul");
    if (layer_ == nullptr || !is_matrix_product(program_, *layer_) ||
        is_turned(*layer_, "transpose_a"))
      return false;
    fused_ = {&op,
              {},
              {layer_->inputs[0], layer_->inputs[1], loss.inputs[1]},
              {loss.outputs[0]},
              loss.name};
    attrs_ = *layer_->attrs;
    std::erase_if(attrs_, [](const auto& attr) { return attr.first.starts_with('#'); });
    replaced_.clear();
    if (bias != nullptr) add_input(kBias, bias->inputs[1]);
    if (loss.inputs.size() > 2) add_input(kLive, loss.inputs[2]);
    if (uses_.count(loss.outputs[1]) > 0 && !take_gradients(loss.outputs[1])) return false;
    fused_.attrs = std::make_shared<const Attrs>(std::move(attrs_));
    loss = std::move(fused_);
    // Nothing reads these outputs, so what led to them is dead code.
    for (Instruction* each : replaced_)
      each->outputs = {program_.add_value(program_.values[each->outputs[0]])};
    return true;
  }

 private:
  static bool is_turned(const Instruction& product, const char* operand) {
    return get_attr<bool>(*product.attrs, operand);
  }

  void add_input(const char* role, Id value) {
    attrs_[role] = std::ssize(fused_.inputs);
    fused_.inputs.push_back(value);
  }

  bool take_gradients(Id backprop) {
    if (uses_.count(backprop) != 1 || readers_[backprop].empty()) return false;
    const Instruction& scaling = *readers_[backprop][0];
    if (!scaling.is("Mul")) return false;
    const Id factor = scaling.inputs[scaling.inputs[0] == backprop ? 1 : 0];
    const Id grad = scaling.outputs[0];
    if (!early_[factor] ||
        program_.values[factor].shape != Shape{program_.values[backprop].shape[0], 1} ||
        uses_.count(grad) != std::ssize(readers_[grad]))
      return false;
    add_input(kLossGrad, factor);
    for (Instruction* reader : readers_[grad]) {
      const char* role = role_of(*reader, grad);
      if (role == nullptr || !attrs_.emplace(role, std::ssize(fused_.outputs)).second) return false;
      fused_.outputs.push_back(reader->outputs[0]);
      replaced_.push_back(reader);
    }
    return true;
  }

  /// Which gradient the reader makes of that of the logits, if any.
  const char* role_of(const Instruction& reader, Id grad) const {
    if (reader.is("BiasAddGrad")) return kBiasGrad;
    if (!is_matrix_product(program_, reader) ||
        internal::is_in_bfloat16(*reader.attrs) != internal::is_in_bfloat16(attrs_))
      return nullptr;
    const Id x = layer_->inputs[0], weights = layer_->inputs[1];
    const bool turned = is_turned(*layer_, "transpose_b");
    const auto is = [&](Id a, bool turn_a, Id b, bool turn_b) {
      return reader.inputs[0] == a && is_turned(reader, "transpose_a") == turn_a &&
             reader.inputs[1] == b && is_turned(reader, "transpose_b") == turn_b;
    };
    if (is(grad, false, weights, !turned)) return kXGrad;
    return (turned ? is(grad, true, x, false) : is(x, true, grad, false)) ? kWeightGrad : nullptr;
  }

  Program& program_;
  Uses uses_;
  std::vector<bool> early_;
  std::vector<std::vector<Instruction*>> readers_;
  // The match that is under way.
  const Instruction* layer_ = nullptr;
  Instruction fused_;
  Attrs attrs_;
  std::vector<Instruction*> replaced_;
};

}  // namespace

void fuse_classifiers(Program& program) {
  std::optional<Fuser> fuser;
  bool has_fused = false;
  for (Instruction& loss : program.code) {
    if (!loss.is("SparseSoftmaxCrossEntropyWithLogits") || !program.is_static(loss) ||
        program.values[loss.inputs[0]].shape[1] < kFewestClasses)
      continue;
    if (!fuser) fuser.emplace(program);
    has_fused = fuser->fuse(loss) || has_fused;
  }
  if (!has_fused) return;
  restore_order(program);
  remove_dead_code(program);
}

}  // namespace hansa::engine
