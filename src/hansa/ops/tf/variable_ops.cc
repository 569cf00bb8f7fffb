// Resource variables and reference variables. The engine carries a reference as a handle, so the
// two kinds share their kernels.
#include "hansa/ops/elementwise.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/variable.h"

namespace hansa::internal {
namespace {

void infer_variable(const OpCall& call) {
  TensorInfo& output = call.outputs[0];
  if (call.attr<DType>("dtype") == DType::kResource) {
    throw TypeError("a variable cannot hold a resource");
  }
  output.shape = call.attr<Shape>("shape");
  if (output.dtype == DType::kResource) output = handle_info(output.shape);
}

Kernel prepare_variable(const OpCall& call) {
  const std::optional<std::string> key = variable_key(call.attrs, call.node_name);
  std::string name = call.attr<std::string>("shared_name");
  if (name.empty() || !key) name = call.node_name;
  const std::function<Handle()> create =
      [name, spec = TensorSpec{call.attr<DType>("dtype"), call.attr<Shape>("shape")}] {
        return std::make_shared<Variable>(name, spec);
      };
  return {[=](const KernelContext& c) {
    c.output() = Tensor(DType::kResource, {});
    *c.out<Handle>() = key ? c.resources()->find_or_create(*key, create) : create();
  }};
}

void infer_write(const OpCall& call) {
  const Shape held = held_shape(call.inputs[0]);
  const Shape& given = call.inputs.back().shape;
  if (!held.merge(given)) {
    throw ValueError("the variable has the shape {}, but the value has {}", held, given);
  }
  if (!call.outputs.empty()) call.outputs[0] = call.inputs[0];
}

/// An op on a reference also gives that reference.
Kernel write_kernel(std::function<void(const KernelContext&, Variable&)> write) {
  return {[write = std::move(write)](const KernelContext& c) {
    write(c, to_variable(c.input(0)));
    if (!c.outputs.empty()) c.output() = c.take_input(0);
  }};
}

Kernel prepare_assign(const OpCall& call) {
  return write_kernel(
      [keep_shape = call.attr<bool>("validate_shape")](const KernelContext& c, Variable& variable) {
        variable.assign(c.take_input(1), keep_shape);
      });
}

/// Calls `step` on the variable's value, once the last input is seen to have its shape.
Kernel update_kernel(std::function<void(const KernelContext&, Tensor&)> step) {
  return write_kernel([step = std::move(step)](const KernelContext& c, Variable& variable) {
    variable.update(c.inputs.back()->dtype(), [&c, &step](Tensor& value) {
      if (value.shape() != c.inputs.back()->shape()) {
        throw ExecutionError("the variable has the shape {}, but its update has {}", value.shape(),
                             c.inputs.back()->shape());
      }
      step(c, value);
    });
  });
}

template <typename Fn, kernels::BinaryOp Fast>
Kernel prepare_accumulate(const OpCall& call) {
  if (call.dtype(1) == DType::kFloat32) {
    return update_kernel([loop = kernels::binary_loop(Fast, kernels::Operands::kArrays)](
                             const KernelContext& c, Tensor& value) {
      loop(value.data<float>(), c.in<float>(1), value.mutable_data<float>(), value.size());
    });
  }
  const BinaryLoop loop = dispatch(kNumericTypes, call.dtype(1),
                                   []<typename T>() -> BinaryLoop { return binary_loop<T, Fn>; });
  return update_kernel([loop](const KernelContext& c, Tensor& value) {
    loop(value.raw(), 1, c.input(1).raw(), 1, value.mutable_raw(), value.size());
  });
}

template <typename T>
void descend(const KernelContext& c, Tensor& value) {
  const Arithmetic<T> rate = c.input(1).item<T>();
  const T* delta = c.in<T>(2);
  for (T& element : value.mutable_values<T>())
    element = static_cast<T>(element - rate * static_cast<Arithmetic<T>>(*delta++));
}

Kernel prepare_shape(const OpCall& call) {
  const DType dtype = call.outputs[0].dtype;
  return {[dtype](const KernelContext& c) {
    const Variable& variable = to_variable(c.input(0));
    const Shape shape = variable.read(variable.spec().dtype).shape();
    c.output() = integer_tensor(dtype, {shape.rank()}, shape.to_vector());
  }};
}

Kernel prepare_is_initialized(const OpCall& /*call*/) {
  return {[](const KernelContext& c) {
    c.output() = Tensor::scalar(to_variable(c.input(0)).is_initialized());
  }};
}

}  // namespace

void register_variable_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view signature, void (*infer)(const OpCall&),
                       Kernel (*prepare)(const OpCall&), Attrs defaults = {},
                       GradientRule gradient = {}) {
    ops.add(signature, {.defaults = std::move(defaults),
                        .kind = OpKind::kProduce,
                        .stateful = true,
                        .infer = infer,
                        .prepare = prepare,
                        .gradient = std::move(gradient)});
  };
  const Attrs unnamed = {{"container", ""}, {"shared_name", ""}};
  add("VarHandleOp() -> (resource: resource)", infer_variable, prepare_variable, unnamed);
  add("Variable() -> (ref: &dtype)", infer_variable, prepare_variable, unnamed);
  add("VariableV2() -> (ref: &dtype)", infer_variable, prepare_variable, unnamed);

  add(
      "ReadVariableOp(resource: resource) -> (value: dtype)",
      [](const OpCall& call) { call.outputs[0].shape = held_shape(call.inputs[0]); },
      [](const OpCall& call) -> Kernel {
        return {[dtype = call.outputs[0].dtype](const KernelContext& c) {
          c.output() = to_variable(c.input(0)).read(dtype);
        }};
      },
      {}, [](const GradientContext& c) { return std::vector{c.grad()}; });
  add("VariableShape(input: resource) -> (output: out_type)",
      [](const OpCall& call) { call.outputs[0].shape = {held_shape(call.inputs[0]).rank()}; },
      prepare_shape, {{"out_type", DType::kInt32}});
  add("VarIsInitializedOp(resource: resource) -> (is_initialized: bool)", infer_scalar,
      prepare_is_initialized);
  add("IsVariableInitialized(ref: &dtype) -> (is_initialized: bool)", infer_scalar,
      prepare_is_initialized);

  const auto plus = prepare_accumulate<decltype(kAdd), kernels::BinaryOp::kAdd>;
  const auto minus = prepare_accumulate<decltype(kSubtract), kernels::BinaryOp::kSub>;
  add("AssignVariableOp(resource: resource, value: dtype) -> ()", infer_write, prepare_assign,
      {{"validate_shape", false}});
  add("AssignAddVariableOp(resource: resource, value: dtype) -> ()", infer_write, plus);
  add("AssignSubVariableOp(resource: resource, value: dtype) -> ()", infer_write, minus);
  add("Assign(ref: &T, value: T) -> (output_ref: &T)", infer_write, prepare_assign,
      {{"validate_shape", true}});
  add("AssignAdd(ref: &T, value: T) -> (output_ref: &T)", infer_write, plus);
  add("AssignSub(ref: &T, value: T) -> (output_ref: &T)", infer_write, minus);
  add(
      "ResourceApplyGradientDescent(var: resource, alpha: T, delta: T) -> ()",
      [](const OpCall& call) {
        call.shape_of_rank(1, 0);
        infer_write(call);
      },
      [](const OpCall& call) {
        return update_kernel(
            dispatch(kInexactTypes, call.dtype(1), []<typename T>() { return &descend<T>; }));
      });
}

}  // namespace hansa::internal
