// An op on arrays: its shape rule in each trial, and its kernel on known inputs or else its
// lowering.
#include <set>

#include "hansa/backends/xla/lowerings/lowering.h"
#include "hansa/backends/xla/tracing/tracer.h"
#include "hansa/engine/evaluate.h"
#include "hansa/ops/variable.h"

namespace hansa::xla {
namespace {

constexpr int64_t kLargestFolded = 4096;

using Infos = std::vector<TensorInfo>;

bool keeps_polynomials(const Visit& node) {
  static const std::set<std::string_view> ops = {
      "Add",          "AddV2", "Sub",    "Mul",      "Neg",          "Prod",
      "Sum",          "Cast",  "Pack",   "Unpack",   "ConcatV2",     "ConcatOffset",
      "StridedSlice", "Slice", "Gather", "GatherV2", "DynamicStitch"};
  return (node.instruction.op->kind == OpKind::kView ||
          ops.contains(node.instruction.op->name())) &&
         is_integer(node.output_dtype()) && size_of(node.output_dtype()) >= 4 &&
         std::ranges::all_of(node.inputs, &Facts::is_polynomial);
}

Infos inputs_in_trial(const Visit& node, size_t trial) {
  Infos infos;
  for (const Traced& input : node.inputs) {
    if (!input->known.empty()) {
      infos.push_back(TensorInfo::of(input->in_trial(trial)));
    } else if (input->val.is_valid()) {
      infos.push_back(
          {input->val.dtype, shape_in_trial(node.tracer.builder(), input->val.dims, trial)});
    } else {
      infos.push_back(internal::handle_info(object_of<VariableSlot>(input).spec.shape));
    }
  }
  return infos;
}

bool has_values(const Infos& infos) {
  return std::ranges::all_of(infos, [](const TensorInfo& info) { return info.value.is_valid(); });
}

/// A fault is left to the lowering, since the branch that has it may never be taken.
void fold(const Visit& node, Infos& inputs, Infos& outputs) {
  const OpDef& op = *node.instruction.op;
  const auto is_large = [](const TensorInfo& info) {
    return info.shape.elements() > kLargestFolded;
  };
  if (op.stateful || !has_values(inputs) || has_values(outputs)) return;
  if (op.kind != OpKind::kView &&
      (std::ranges::any_of(outputs, is_large) || std::ranges::any_of(inputs, is_large)))
    return;
  std::vector<Tensor> made(outputs.size());
  std::vector<Tensor*> from;
  std::vector<Tensor*> to;
  for (TensorInfo& input : inputs) from.push_back(&input.value);
  for (Tensor& output : made) to.push_back(&output);
  const std::vector<uint8_t> last_use(inputs.size());
  try {
    if (op.kind == OpKind::kProduce) {
      op.prepare({node.instruction.name, *node.instruction.attrs, inputs, outputs})
          .run({from, to, last_use.data()});
    } else {
      engine::evaluate(node.program, node.instruction, {from, to});
    }
  } catch (const ExecutionError&) {
    return;
  }
  std::ranges::transform(made, outputs.begin(), TensorInfo::of);
}

class PlainUse : public Use {
 public:
  explicit PlainUse(const Visit& node) : node_(node) {
    const bool varies = std::ranges::any_of(node.inputs, [](const Traced& input) {
      return input->known.size() > 1 || std::ranges::any_of(input->val.dims, &Dim::is_padded);
    });
    for (size_t trial = 0; trial < (varies ? kTrials : 1); ++trial) {
      Infos inputs = inputs_in_trial(node, trial);
      try {
        fold(node, inputs, trials_.emplace_back(infer(node.program, node.instruction, inputs)));
      } catch (const InternalError&) {
        throw;
      } catch (const Error& error) {
        throw Unlowerable("{}{}", trial > 0 ? "with a batch of another size, " : "", error.what());
      }
    }
  }

  Traceds trace() {
    std::vector<Facts> outputs(output_count());
    const bool is_known = !outputs.empty() && std::ranges::all_of(trials_, has_values);
    if (is_known) note_known(outputs);
    if (!is_known || !std::ranges::all_of(outputs, &Facts::is_constant)) {
      try {
        lower(outputs);
      } catch (const Unlowerable&) {
        // It may be needed only for a shape or an axis.
        if (!is_known) throw;
      }
    }
    Traceds results;
    for (Facts& output : outputs) {
      if (!output.is_constant()) output.sources = sources();
      results.push_back(output.is_constant() ? traced(output.known[0]) : traced(std::move(output)));
    }
    return results;
  }

  Builder& builder() const override { return node_.tracer.builder(); }
  const Attrs& attrs() const override { return *node_.instruction.attrs; }
  size_t input_count() const override { return node_.inputs.size(); }
  Val input(size_t index) const override { return node_.val(index); }
  bool is_known(size_t index) const override { return node_.inputs[index]->is_constant(); }
  Tensor known(size_t index) const override { return known_value(node_.inputs[index]); }
  Dims sizes(size_t index) const override { return spelled_dims(builder(), node_.inputs[index]); }
  size_t output_count() const override { return node_.instruction.outputs.size(); }
  DType output_dtype(size_t index) const override { return node_.output_dtype(index); }

  Dims output_dims(size_t index) const override {
    return fit_dims(builder(), [&](size_t trial) {
      const Shape& shape = inferred(trial, index);
      if (shape.is_static()) return shape.to_vector();
      for (const int input : node_.instruction.op->value_inputs)
        known_or_refused(input < 0 ? input + input_count() : input);
      for (size_t input = input_count(); input-- > 0;) {
        if (is_integer(node_.inputs[input]->val.dtype) && node_.inputs[input]->sources)
          known_or_refused(input);
      }
      throw Unlowerable("the shape of its result depends on the data");
    });
  }

  Val read(size_t index) const override { return node_.tracer.val(read_variable(node_, index)); }
  void write(size_t index, const Val& value) override {
    write_variable(node_, index, traced(value));
  }
  void require(const Val& holds) override { node_.tracer.require(holds); }
  Val random_key() const override { return node_.key()(); }

  Val advance(const Val& blocks) override {
    Tracer& tracer = node_.tracer;
    const size_t slot =
        tracer.named_slot(node_.scope, fmt::format("random:{}", node_.instruction.key >> 1),
                          traced(Tensor::scalar<uint64_t>(0)));
    Val drawn = tracer.val(tracer.slot(slot));
    tracer.slot(slot) = traced(drawn + blocks);
    return drawn;
  }

 private:
  const Shape& inferred(size_t trial, size_t index) const {
    return trials_[trial % trials_.size()][index].shape;
  }

  void known_or_refused(size_t input) const {
    if (node_.inputs[input]->known.empty()) refuse_unknown(node_.inputs[input]);
  }

  void note_known(std::vector<Facts>& outputs) const {
    const bool from_shapes =
        std::ranges::any_of(std::array{"Shape", "ShapeN", "Size", "Rank"},
                            [&](const char* op) { return node_.instruction.is(op); });
    for (size_t index = 0; index < outputs.size(); ++index) {
      std::vector<Tensor>& known = outputs[index].known;
      for (const Infos& trial : trials_) known.push_back(trial[index].value);
      outputs[index].is_polynomial = from_shapes || keeps_polynomials(node_);
      const auto is_first = [&](const Tensor& value) { return identical(value, known[0]); };
      if (outputs[index].is_polynomial && std::ranges::all_of(known, is_first)) known.resize(1);
    }
  }

  void lower(std::vector<Facts>& outputs) {
    const OpDef& op = *node_.instruction.op;
    const Lowering* lowering = lowerings().find(op.name());
    if (lowering == nullptr && op.kind != OpKind::kView) {
      for (size_t input = 0; input < input_count(); ++input) known_or_refused(input);
      throw Unlowerable("it runs only on the host");
    }
    const Vals vals =
        lowering != nullptr ? (*lowering)(*this) : Vals{reshape(input(0), output_dims(0))};
    HANSA_CHECK(vals.size() == outputs.size());
    for (size_t index = 0; index < vals.size(); ++index) {
      HANSA_CHECK(vals[index].dtype == output_dtype(index));
      for (size_t trial = 0; trial < kTrials; ++trial) {
        const Shape shape = shape_in_trial(builder(), vals[index].dims, trial);
        if (!inferred(trial, index).covers(shape))
          throw Unlowerable("it gives the shape {}, not {}", shape, inferred(trial, index));
      }
      outputs[index].val = vals[index];
    }
  }

  std::optional<std::vector<size_t>> sources() const {
    if (node_.instruction.is_stateful()) return std::nullopt;
    std::set<size_t> all;
    for (const Traced& input : node_.inputs) {
      if (!input->sources && input->known.empty()) return std::nullopt;
      if (input->sources) all.insert(input->sources->begin(), input->sources->end());
    }
    return std::vector(all.begin(), all.end());
  }

  const Visit& node_;
  /// What is known of the outputs: once if no input is padded, and else in each trial.
  std::vector<Infos> trials_;
};

}  // namespace

Traceds trace_plain(const Visit& node) { return PlainUse(node).trace(); }

}  // namespace hansa::xla
