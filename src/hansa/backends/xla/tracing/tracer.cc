#include "hansa/backends/xla/tracing/tracer.h"

#include "hansa/backends/xla/lowerings/lowering.h"
#include "hansa/base/interrupt.h"
#include "hansa/graph/node.h"
#include "hansa/tensor/uniform.h"

namespace hansa::xla {
namespace {

/// Larger ones would make the text long, and the compiler slow.
constexpr size_t kLargestWrittenBytes = 4096;
constexpr int64_t kMostStatements = 2'000'000;

}  // namespace

Key derived(Key key, uint64_t label) {
  return [key = std::move(key), label] { return derive_key(key(), label); };
}

Key derived(Key key, Val label) {
  return [key = std::move(key), label = std::move(label)] {
    return derive_key(key(), convert(label, DType::kUInt64));
  };
}

Tracer::Tracer(int64_t clients) : builder_(clients), active_(builder_.scalar(DType::kBool, 1)) {
  add_slot(traced(Tensor::scalar(true)));
}

Val Tracer::val(const Traced& value) {
  if (value->val.is_valid()) return value->val;
  if (!value->is_constant()) throw Unlowerable("it takes a value that only the host has");
  const Tensor& constant = value->known[0];
  if (!is_plain(constant.dtype()) || constant.bytes() <= kLargestWrittenBytes ||
      internal::is_uniform(constant))
    return builder_.constant(constant);
  for (size_t index = 0; index < constants_.size(); ++index) {
    if (constants_[index].raw() == constant.raw() && constants_[index].spec() == constant.spec())
      return constant_parameters_[index];
  }
  constants_.push_back(constant);
  return constant_parameters_.emplace_back(
      builder_.parameter(constant.dtype(), dims_of(constant.shape()), false));
}

Traceds Tracer::run(const engine::Program& program, const Traceds& arguments, const Scope& scope) {
  check_interruption();
  if (builder_.statements() > kMostStatements) throw Unlowerable("its loops unroll too far");
  if (arguments.size() != program.parameters.size()) throw Unlowerable("it lacks an argument");
  Traceds values(program.values.size());
  for (size_t index = 0; index < arguments.size(); ++index) {
    const TensorSpec declared = program.values[program.parameters[index]].spec();
    if (!arguments[index]->object.has_value() && !may_be(arguments[index], declared))
      throw Unlowerable("argument {} must be {}, got {}", index, declared,
                        spec_of(arguments[index]));
    values[program.parameters[index]] = arguments[index];
  }
  const auto values_of = [&](const std::vector<engine::Id>& ids) {
    Traceds list;
    for (const engine::Id id : ids)
      list.push_back(values[id] ? values[id] : values[id] = traced(program.values[id].value));
    return list;
  };
  for (const engine::Instruction& instruction : program.code) {
    const Visit node{*this, program, instruction, values_of(instruction.inputs), scope};
    const auto rule = rules().find(instruction.op->name());
    const Traceds outputs = with_context(
        [&] { return describe_node(instruction.name, instruction.op->name()); },
        [&] { return rule == rules().end() ? trace_plain(node) : rule->second(node); });
    if (outputs.size() != instruction.outputs.size())
      throw Unlowerable("{} has {} outputs", instruction.name, outputs.size());
    for (size_t index = 0; index < outputs.size(); ++index)
      values[instruction.outputs[index]] = outputs[index];
  }
  return values_of(program.results);
}

void Tracer::require(const Val& holds) {
  slot(0) = traced(val(sound()) & reduce_all(Reduction::kAll, holds));
}

size_t Tracer::add_slot(const Traced& first) {
  slots_.push_back({first, first});
  return slots_.size() - 1;
}

size_t Tracer::named_slot(const Scope& scope, const std::string& name, const Traced& first) {
  const auto [found, is_new] = scope.names->try_emplace(name);
  if (is_new) found->second = add_slot(first);
  return found->second;
}

void Tracer::end(const Scope& scope) {
  for (const auto& [name, index] : *scope.names) slots_[index] = {};
}

Traceds Visit::call(const FunctionRef& function, const Traceds& arguments, const Key& key) const {
  for (const auto& [named, loaded] : instruction.functions) {
    if (named == function)
      return tracer.run(dynamic_cast<const Traceable&>(*loaded).program(), arguments,
                        {key, scope.names});
  }
  throw InternalError("the function '{}' was not loaded", function.name);
}

const Rules& rules() {
  static const Rules all = [] {
    Rules table;
    add_control_rules(table);
    add_variable_rules(table);
    add_list_rules(table);
    return table;
  }();
  return all;
}

}  // namespace hansa::xla
