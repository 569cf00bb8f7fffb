// A batch norm is cut into its passes over the images and the few values per channel between them,
// so that each pass can join its neighbours.
#include <cmath>
#include <map>

#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/norm_instructions.h"

namespace hansa::engine {
namespace {

using enum Slot;

// The rows of one batch norm.
constexpr const char* kRows = "#rows";

float* row_of(const KernelContext& c, kernels::TableRow row) {
  return c.out<float>() + row * c.output().shape()[1];
}

/// As `FusedBatchNorm`, with the batch's moments for `x`, if in training, and the table for `y`.
Kernel prepare_table(const OpCall& call) {
  const auto rows = static_cast<float>(call.attr<int64_t>(kRows));
  return {[correction = rows / std::max(rows - 1, 1.0F), epsilon = call.attr<float>("epsilon"),
           training = call.attr<bool>("is_training"),
           pace = call.attr<float>("exponential_avg_factor")](const KernelContext& c) {
    const size_t channels = c.input(1).size();
    const float* const mean = c.in<float>(training ? 0 : 3);
    const float* const variance = training ? mean + channels : c.in<float>(4);
    const auto move = [&](const float* target, float factor, size_t input, float* to) {
      const float* const old = c.in<float>(input);
      for (size_t i = 0; i < channels; ++i) {
        to[i] = !training || pace == 1 ? target[i] * factor
                                       : (1 - pace) * old[i] + pace * (target[i] * factor);
      }
    };
    move(mean, 1, 3, c.out<float>(1));
    move(variance, training ? correction : 1, 4, c.out<float>(2));
    std::copy_n(mean, channels, c.out<float>(3));
    std::copy_n(variance, channels, c.out<float>(4));
    if (c.outputs.size() > 5) *c.out<float>(5) = 0;
    std::copy_n(mean, channels, row_of(c, kernels::kCenter));
    std::copy_n(c.in<float>(2), channels, row_of(c, kernels::kOffset));
    std::fill_n(row_of(c, kernels::kFactor), channels, 1.0F);
    float* const scale = row_of(c, kernels::kScale);
    const auto* const given = c.in<float>(1);
    for (size_t i = 0; i < channels; ++i) scale[i] = given[i] / std::sqrt(variance[i] + epsilon);
  }};
}

/// From the gate's sums, the forward table and the variance, to the outputs of
/// `FusedBatchNormGrad` with a table for the first. In training that maps x and adds the gradient,
/// and else it maps the gradient.
Kernel prepare_grad_table(const OpCall& call) {
  return {[rows = static_cast<float>(call.attr<int64_t>(kRows)),
           epsilon = call.attr<float>("epsilon"),
           training = call.attr<bool>("is_training")](const KernelContext& c) {
    const size_t channels = c.input(2).size();
    const auto *const sums = c.in<float>(0), *const forward = c.in<float>(1);
    const auto* const variance = c.in<float>(2);
    auto *const table = c.out<float>(), *const scale_grad = c.out<float>(1);
    std::copy_n(sums, channels, c.out<float>(2));
    for (size_t i = 0; i < channels; ++i) {
      const auto at = [&](kernels::TableRow row) { return row * channels + i; };
      const float precision = 1 / std::sqrt(variance[i] + epsilon);
      const float direct = forward[at(kernels::kScale)], share = -direct / rows;
      scale_grad[i] = sums[channels + i] * precision;
      table[at(kernels::kCenter)] = training ? forward[at(kernels::kCenter)] : 0;
      table[at(kernels::kScale)] = training ? share * precision * scale_grad[i] : direct;
      table[at(kernels::kOffset)] = training ? share * sums[i] : 0;
      table[at(kernels::kFactor)] = training ? direct : 1;
    }
  }};
}

class Splitter {
 public:
  explicit Splitter(Program& program) : program_(program) {}

  void run() {
    for (const Instruction& instruction : program_.code) {
      if (!split(instruction)) code_.push_back(instruction);
    }
    program_.code = std::move(code_);
  }

 private:
  bool split(const Instruction& norm) {
    const std::string_view op = norm.op->name();
    if (!op.starts_with("FusedBatchNorm") && !op.starts_with("HansaGroupNormalize")) return false;
    if (!program_.is_static_float(norm) || images(norm).elements() == 0) return false;
    if (op.starts_with("Hansa")) return give_slots(norm);
    if (!get_attr<std::string>(*norm.attrs, "data_format").ends_with('C')) return false;
    return op.starts_with("FusedBatchNormGrad") ? split_backward(norm) : split_forward(norm);
  }

  Shape images(const Instruction& norm) const { return program_.values[norm.inputs[0]].shape; }
  static bool trains(const Instruction& norm) { return get_attr<bool>(*norm.attrs, "is_training"); }

  Id add_rows(const Instruction& norm, int64_t rows) {
    return program_.add_value({DType::kFloat32, {rows, images(norm)[-1]}});
  }

  Id add_table(const OpDef& op, const Instruction& norm, std::vector<Id> inputs) {
    Attrs attrs = *norm.attrs;
    attrs[kRows] = images(norm).elements() / images(norm)[-1];
    code_.push_back({&op, std::make_shared<const Attrs>(std::move(attrs)), std::move(inputs),
                     norm.outputs, norm.name});
    return code_.back().outputs[0] = add_rows(norm, kernels::kTableRows);
  }

  bool split_forward(const Instruction& norm) {
    static const OpDef op = fused_op("_NormTable", prepare_table);
    const Id x = norm.inputs[0];
    std::vector<Id> inputs = norm.inputs;
    inputs[0] = trains(norm) ? add_rows(norm, 2) : inputs[3];
    if (trains(norm)) code_.push_back(slotted(kMeasureOp, norm, {{kX, x}, {kMoments, inputs[0]}}));
    const Id table = add_table(op, norm, std::move(inputs));
    code_.push_back(slotted(kMapOp, norm, {{kX, x}, {kTable, table}, {kY, norm.outputs[0]}}));
    tables_[key_of(norm, 0, norm.outputs)] = table;
    if (!trains(norm)) tables_[key_of(norm, 0, norm.inputs)] = table;
    return true;
  }

  bool split_backward(const Instruction& norm) {
    static const OpDef op = fused_op("_NormGradTable", prepare_grad_table);
    const auto forward = tables_.find(key_of(norm, 1, norm.inputs));
    if (forward == tables_.end()) return false;
    const Id grad = norm.inputs[0], x = norm.inputs[1], sums = add_rows(norm, 2);
    code_.push_back(
        slotted(kGateOp, norm, {{kGrad, grad}, {kX, x}, {kTable, forward->second}, {kSums, sums}}));
    const Id table = add_table(op, norm, {sums, forward->second, norm.inputs[4]});
    code_.push_back(slotted(kMapOp, norm,
                            {{kX, trains(norm) ? x : grad},
                             {kTable, table},
                             {kAddend, trains(norm) ? std::optional(grad) : std::nullopt},
                             {kY, norm.outputs[0]}}));
    return true;
  }

  bool give_slots(const Instruction& norm) {
    const std::vector<Id>&in = norm.inputs, &out = norm.outputs;
    const bool is_forward = out.size() == 1;
    code_.push_back(slotted(is_forward ? kGroupNormOp : kGroupNormGradOp, norm,
                            {{kX, in[0]}, {kScale, in[1]}, {kOffset, in[2]}}));
    if (is_forward) {
      set_operands(code_.back(), {{kY, out[0]}});
    } else {
      set_operands(code_.back(),
                   {{kGrad, in[3]}, {kXGrad, out[0]}, {kScaleGrad, out[1]}, {kOffsetGrad, out[2]}});
    }
    return true;
  }

  /// The scale, the mean, the variance and epsilon, which a norm shares with its gradient.
  using Key = std::tuple<Id, Id, Id, float>;
  static Key key_of(const Instruction& norm, size_t x, const std::vector<Id>& moments) {
    return {norm.inputs[x + 1], moments[3], moments[4], get_attr<float>(*norm.attrs, "epsilon")};
  }

  Program& program_;
  std::vector<Instruction> code_;
  std::map<Key, Id> tables_;
};

}  // namespace

void split_norms(Program& program) { Splitter(program).run(); }

}  // namespace hansa::engine
