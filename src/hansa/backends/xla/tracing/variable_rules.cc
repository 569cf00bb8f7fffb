// Variables, each of which is a slot of the tracer.
#include "hansa/backends/xla/tracing/tracer.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/variable.h"

namespace hansa::xla {
namespace {

Traceds declare(const Visit& node) {
  const auto name = internal::variable_key(*node.instruction.attrs, node.instruction.name);
  const size_t slot = name ? node.tracer.named_slot(node.scope, *name) : node.tracer.add_slot();
  return {
      traced_object(VariableSlot{slot, {node.attr<DType>("dtype"), node.attr<Shape>("shape")}})};
}

/// An op on a reference also gives that reference.
Traceds written(const Visit& node, const Traced& value) {
  write_variable(node, 0, value);
  return Traceds(node.instruction.outputs.size(), node.inputs[0]);
}

/// `change` gets the variable's value, and the last input, which must be like it.
Rules::mapped_type updating(
    const std::function<Val(const Visit&, const Val&, const Val&)>& change) {
  return [change](const Visit& node) {
    const Val value = node.tracer.val(read_variable(node, 0));
    const Val delta = node.val(node.inputs.size() - 1);
    if (value.dims != delta.dims || value.dtype != delta.dtype || !is_numeric(value.dtype))
      throw Unlowerable("the update does not fit the variable");
    return written(node, traced(change(node, value, delta)));
  };
}

}  // namespace

Traced read_variable(const Visit& node, size_t input) {
  Traced value = node.tracer.slot(object_of<VariableSlot>(node.inputs[input]).index);
  if (!value) throw Unlowerable("the variable may have no value");
  return value;
}

void write_variable(const Visit& node, size_t input, const Traced& value) {
  const auto& [slot, declared] = object_of<VariableSlot>(node.inputs[input]);
  if (!may_be(value, declared))
    throw Unlowerable("the variable is {}, but the value is {}", declared, spec_of(value));
  node.tracer.slot(slot) = value;
}

void add_variable_rules(Rules& rules) {
  rules["VarHandleOp"] = rules["Variable"] = rules["VariableV2"] = declare;
  rules["ReadVariableOp"] = [](const Visit& node) {
    const Traced value = read_variable(node, 0);
    if (spec_of(value).dtype != node.output_dtype()) throw Unlowerable("it has another dtype");
    return Traceds{value};
  };
  rules["VariableShape"] = [](const Visit& node) {
    const Traced value = read_variable(node, 0);
    for (const Dim& dim : value->val.dims) dim.fixed();
    return Traceds{traced(internal::integer_tensor(
        node.output_dtype(), {spec_of(value).shape.rank()}, spec_of(value).shape.to_vector()))};
  };
  rules["VarIsInitializedOp"] = rules["IsVariableInitialized"] = [](const Visit& node) {
    read_variable(node, 0);
    return Traceds{traced(Tensor::scalar(true))};
  };
  rules["AssignVariableOp"] = rules["Assign"] = [](const Visit& node) {
    const Traced& before = node.tracer.slot(object_of<VariableSlot>(node.inputs[0]).index);
    if (before && node.attr<bool>("validate_shape") && spec_of(before) != spec_of(node.inputs[1]))
      throw Unlowerable("the value has another shape than the variable");
    return written(node, node.inputs[1]);
  };
  rules["AssignAddVariableOp"] = rules["AssignAdd"] =
      updating([](const Visit&, const Val& value, const Val& delta) { return value + delta; });
  rules["AssignSubVariableOp"] = rules["AssignSub"] =
      updating([](const Visit&, const Val& value, const Val& delta) { return value - delta; });
  rules["ResourceApplyGradientDescent"] =
      updating([](const Visit& node, const Val& value, const Val& delta) {
        return value - reshape(node.val(1), {}) * delta;
      });
}

}  // namespace hansa::xla
