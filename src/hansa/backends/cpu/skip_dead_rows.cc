// Two analyses meet here. Going forward, a value's support is the rows that may be other than zero,
// as a gradient is only at labelled tokens and at what they attend to. Going back, its demand is
// the rows that a result depends on. A product computes the rows that are in both. Its other rows
// then hold finite numbers of no meaning, or zeros outside the support, and so do those of what
// follows.
#include "hansa/backends/cpu/early_values.h"
#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/row_rules.h"
#include "hansa/backends/cpu/row_sets.h"
#include "hansa/ops/attention.h"

namespace hansa::engine {
namespace {

using internal::kAttentionGrad;
using internal::kKeys;
using internal::kMask;
using internal::kQueries;
using internal::kValues;

// Only the packed products skip rows, and a smaller one does not repay its flags.
constexpr int64_t kFewestProducts = 64 * 64 * 64;

bool is_zero(const Tensor& value) {
  const auto* bytes = static_cast<const char*>(value.is_valid() ? value.raw() : nullptr);
  return bytes != nullptr && is_plain(value.dtype()) &&
         std::all_of(bytes, bytes + value.bytes(), [](char byte) { return byte == 0; });
}

class Analysis {
 public:
  explicit Analysis(Program& program)
      : program_(program),
        sets_(program),
        early_(find_early_values(program)),
        support_(program.values.size(), RowSet::all()),
        demand_(program.values.size()) {}

  void run() {
    for (const Instruction& instruction : program_.code) find_support(instruction);
    for (const Id id : program_.results) demand_[id] = RowSet::all();
    for (auto each = program_.code.rbegin(); each != program_.code.rend(); ++each)
      pass_demand(*each);
    sets_.add_to_program();
  }

 private:
  Shape shape(Id id) const { return program_.values[id].shape; }
  int64_t tokens(Id id) const { return shape(id)[0] * shape(id)[1]; }

  static RowSet counted(const RowSet& set, int64_t count) {
    return set.is_none() || set.count == count ? set : RowSet::all();
  }

  bool is_attention(const Instruction& instruction, const char* op) const {
    return instruction.is(op) && program_.is_static(instruction);
  }

  RowSet seen_by(const Instruction& attention, const RowSet& queries) {
    return early_[attention.inputs[kMask]] ? sets_.seen_by(attention, queries) : RowSet::all();
  }

  /// The set, if it holds for both the input and the outputs.
  RowSet through(const Instruction& instruction, size_t input, const RowSet& set) const {
    const bool holds = set.flags.empty() || follows_rows(program_, instruction, input, set.count);
    return holds ? set : RowSet::all();
  }

  /// An input's support, as rows of the outputs.
  RowSet support_of(const Instruction& instruction, size_t input) {
    const Id id = instruction.inputs[input];
    RowSet set = support_[id];
    // A factor with one number for each row, such as a mask, tells its zeros itself.
    if (set.is_all && instruction.is("Mul") && early_[id] && shape(id).rank() > 1 &&
        shape(id)[-1] == 1 && shape(id).elements() > 1 &&
        program_.values[id].dtype == DType::kFloat32)
      set = sets_.nonzero(id);
    return through(instruction, input, set);
  }

  /// For `SelectV2(flags, x, 0)`.
  RowSet selected(const Instruction& select) const {
    const Id flags = select.inputs[0];
    if (!early_[flags] || !is_zero(program_.values[select.inputs[2]].value) ||
        shape(flags).elements() < 2)
      return RowSet::all();
    return through(select, 0, sets_.flagged(flags));
  }

  RowSet support_by(const Instruction& instruction, const RowRule& rule) {
    if (instruction.is("SelectV2")) return selected(instruction);
    if (rule.zeros == Zeros::kInCarrier) return support_of(instruction, rule.carrier);
    RowSet set = rule.zeros == Zeros::kInAll ? RowSet::none() : RowSet::all();
    const size_t inputs = rule.zeros == Zeros::kUnknown ? 0 : instruction.inputs.size();
    for (size_t input = 0; input < std::min(inputs, rule.inputs); ++input) {
      const RowSet own = support_of(instruction, input);
      set = rule.zeros == Zeros::kInAll ? RowSets::either(set, own) : sets_.both(set, own);
    }
    return set;
  }

  void find_support(const Instruction& instruction) {
    const std::vector<Id>&in = instruction.inputs, &out = instruction.outputs;
    if (is_matrix_product(program_, instruction)) {
      if (!get_attr<bool>(*instruction.attrs, "transpose_a"))
        support_[out[0]] = counted(support_[in[0]], shape(in[0])[0]);
    } else if (is_attention(instruction, "HansaAttentionGrad")) {
      const RowSet queries = counted(support_[in[kAttentionGrad]], tokens(in[kQueries]));
      support_[out[kQueries]] = queries;
      support_[out[kKeys]] = support_[out[kValues]] = seen_by(instruction, queries);
    } else if (instruction.is("ZerosLike")) {
      support_[out[0]] = RowSet::none();
    } else if (const auto rule = row_rule(program_, instruction)) {
      RowSet set = support_by(instruction, *rule);
      if (instruction.is("StridedSliceGrad")) {
        if (const auto rows = sliced_rows(program_, instruction)) set = sets_.constant(*rows);
      }
      support_[out[0]] = set;
      if (instruction.is("SplitV")) {
        for (const Id part : out) support_[part] = set;
      }
    }
  }

  void demand(Id id, const RowSet& set) { demand_[id] = RowSets::either(demand_[id], set); }

  void pass_demand(Instruction& instruction) {
    const size_t inputs = instruction.inputs.size();
    size_t done = 0;
    if (is_matrix_product(program_, instruction)) {
      done = pass_product(instruction);
    } else if (is_attention(instruction, "HansaAttention") ||
               is_attention(instruction, "HansaAttentionGrad")) {
      done = pass_attention(instruction);
    } else if (const auto rule = row_rule(program_, instruction)) {
      done = pass_rows(instruction, *rule);
      if (instruction.is("SparseSoftmaxCrossEntropyWithLogits")) note_labelled(instruction);
    } else if (instruction.is("ZerosLike") || instruction.is("OnesLike")) {
      done = inputs;
    }
    for (; done < inputs; ++done) demand_[instruction.inputs[done]] = RowSet::all();
  }

  /// For `fuse_classifiers`. The op's own kernel ignores a third input.
  void note_labelled(Instruction& loss) {
    const Id logits = loss.inputs[0];
    if (const auto live = sets_.flags_of(demand_[logits], shape(logits)[0]))
      loss.inputs.push_back(*live);
  }

  // Each of these gives how many of the first inputs it has dealt with.

  size_t pass_product(Instruction& product) {
    const Id a = product.inputs[0], b = product.inputs[1], out = product.outputs[0];
    const int64_t rows = shape(a)[0];
    const bool sums_rows = get_attr<bool>(*product.attrs, "transpose_a");
    if (sums_rows && get_attr<bool>(*product.attrs, "transpose_b")) return 0;
    const RowSet own = counted(support_[a], rows);
    const RowSet wanted = counted(sums_rows ? support_[b] : demand_[out], rows);
    demand(a, wanted);
    demand(b, sums_rows ? own : RowSet::all());
    if (shape(a).elements() * shape(out)[1] >= kFewestProducts) {
      if (const auto live = sets_.flags_of(sets_.both(own, wanted), rows))
        add_role(product, Role::kLive, *live);
    }
    return 2;
  }

  size_t pass_attention(Instruction& attention) {
    const std::vector<Id> in = attention.inputs;
    const int64_t rows = tokens(in[kQueries]);
    const RowSet queries = counted(
        in.size() > kAttentionGrad ? support_[in[kAttentionGrad]] : demand_[attention.outputs[0]],
        rows);
    demand(in[kQueries], queries);
    for (const size_t input : {kKeys, kValues}) demand(in[input], seen_by(attention, queries));
    if (const auto live = sets_.flags_of(queries, rows)) attention.inputs.push_back(*live);
    return kMask;
  }

  size_t pass_rows(const Instruction& instruction, const RowRule& rule) {
    // The gradients of a norm's parameters are sums over all rows.
    const bool sums_rows =
        instruction.is("HansaNormalizeGrad") && get_attr<bool>(*instruction.attrs, "of_parameters");
    RowSet wanted = sums_rows ? RowSet::all() : RowSet::none();
    for (const Id id : instruction.outputs) wanted = RowSets::either(wanted, demand_[id]);
    for (size_t input = 0; input < instruction.inputs.size(); ++input) {
      RowSet own = through(instruction, input, wanted);
      const auto within = [&](const RowSet& set) {
        own = sets_.both(own, through(instruction, input, set));
      };
      if (instruction.is("SelectV2") && input == 1) within(selected(instruction));
      if (rule.zeros == Zeros::kInAny) within(support_of(instruction, 1 - input));
      if (rule.zeros == Zeros::kInCarrier && input != rule.carrier)
        within(support_of(instruction, rule.carrier));
      if (input == 0 && !instruction.is("StridedSliceGrad")) {
        if (const auto rows = sliced_rows(program_, instruction)) own = sets_.constant(*rows);
      }
      demand(instruction.inputs[input], own);
    }
    return instruction.inputs.size();
  }

  Program& program_;
  RowSets sets_;
  std::vector<bool> early_;
  std::vector<RowSet> support_;
  std::vector<RowSet> demand_;
};

}  // namespace

void skip_dead_rows(Program& program) {
  const auto is_large = [&](const Instruction& instruction) {
    if (!is_matrix_product(program, instruction)) return false;
    const auto size = [&](Id id) { return program.values[id].shape; };
    return size(instruction.inputs[0]).elements() * size(instruction.outputs[0])[1] >=
           kFewestProducts;
  };
  if (std::ranges::any_of(program.code, is_large)) Analysis(program).run();
}

}  // namespace hansa::engine
