#include "hansa/backends/cpu/row_sets.h"

#include "hansa/backends/cpu/early_values.h"
#include "hansa/ops/attention.h"

namespace hansa::engine {
namespace {

template <typename Combine>
Kernel prepare_pair(const OpCall& /*call*/) {
  return {[](const KernelContext& c) {
    std::transform(c.in<bool>(0), c.in<bool>(0) + c.output().size(), c.in<bool>(1), c.out<bool>(),
                   Combine());
  }};
}

Kernel prepare_nonzero(const OpCall& /*call*/) {
  return {[](const KernelContext& c) {
    std::ranges::transform(c.input(0).values<float>(), c.out<bool>(),
                           [](float factor) { return factor != 0; });
  }};
}

/// The inputs are the mask, and perhaps the queries' flags.
Kernel prepare_seen(const OpCall& call) {
  std::vector<TensorInfo> inputs;
  for (const Shape& shape : call.attr<AttrList>("shapes").shapes)
    inputs.push_back({call.dtype(0), shape});
  return {[shape = internal::resolve_attention(call.attrs, inputs)](const KernelContext& c) {
    kernels::AttentionMask(shape, c.input(0).raw())
        .find_seen(c.inputs.size() > 1 ? c.in<bool>(1) : nullptr, c.out<bool>());
  }};
}

}  // namespace

RowSet RowSets::flagged(Id flags) const {
  return {.count = program_.values[flags].shape.elements(), .flags = {flags}};
}

RowSet RowSets::constant(const Tensor& flags) {
  const auto [known, is_new] = constants_.try_emplace(flags.to_vector<bool>());
  if (is_new) known->second = program_.add_value(TensorInfo::of(flags));
  return flagged(known->second);
}

RowSet RowSets::nonzero(Id factors) {
  static const OpDef op = fused_op("_NonzeroRows", prepare_nonzero);
  return flagged(make(op, {factors}, program_.values[factors].shape.elements()));
}

RowSet RowSets::seen_by(const Instruction& attention, const RowSet& queries) {
  static const OpDef op = fused_op("_SeenRows", prepare_seen);
  if (queries.is_none()) return queries;
  std::vector<Shape> shapes;
  for (size_t input = 0; input <= internal::kMask; ++input)
    shapes.push_back(program_.values[attention.inputs[input]].shape);
  const Shape &own = shapes[internal::kQueries], &keys = shapes[internal::kKeys];
  std::vector<Id> inputs = {attention.inputs[internal::kMask]};
  if (const auto flags = flags_of(queries, own[0] * own[1])) inputs.push_back(*flags);
  const Attr& causal = attention.attrs->at("causal");
  return flagged(make(op, std::move(inputs), keys[0] * keys[1],
                      fmt::format("{} {}", causal, join(shapes)),
                      {{"causal", causal}, {"shapes", shapes}}));
}

RowSet RowSets::either(const RowSet& a, const RowSet& b) {
  if (a.is_none() || b.is_none()) return a.is_none() ? b : a;
  if (a.is_all || b.is_all || a.count != b.count) return RowSet::all();
  RowSet set{.count = a.count};
  std::ranges::set_union(a.flags, b.flags, std::back_inserter(set.flags));
  return set;
}

RowSet RowSets::both(const RowSet& a, const RowSet& b) {
  static const OpDef op = fused_op("_CommonRows", prepare_pair<std::logical_and<>>);
  if (a.is_all || b.is_none()) return b;
  if (b.is_all || a.count != b.count || std::ranges::includes(b.flags, a.flags)) return a;
  if (std::ranges::includes(a.flags, b.flags)) return b;
  return flagged(make(op, {*flags_of(a, a.count), *flags_of(b, a.count)}, a.count));
}

std::optional<Id> RowSets::flags_of(const RowSet& set, int64_t count) {
  static const OpDef op = fused_op("_JoinedRows", prepare_pair<std::logical_or<>>);
  if (set.flags.empty() || set.count != count) return std::nullopt;
  Id joined = set.flags[0];
  for (const Id flags : std::span(set.flags).subspan(1)) joined = make(op, {joined, flags}, count);
  return joined;
}

Id RowSets::make(const OpDef& op, std::vector<Id> inputs, int64_t count, const std::string& variant,
                 const Attrs& attrs) {
  const auto [known, is_new] = made_.try_emplace({&op, inputs, variant});
  if (!is_new) return known->second;
  known->second = program_.add_value({DType::kBool, {count}});
  code_.push_back(
      {&op, std::make_shared<const Attrs>(attrs), std::move(inputs), {known->second}, "live_rows"});
  return known->second;
}

void RowSets::add_to_program() {
  std::ranges::move(code_, std::back_inserter(program_.code));
  code_.clear();
  restore_order(program_);
}

}  // namespace hansa::engine
