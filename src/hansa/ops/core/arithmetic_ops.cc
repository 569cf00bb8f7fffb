// Elementwise arithmetic on two or more tensors.
#include <cmath>

#include "hansa/ops/container.h"
#include "hansa/ops/core/conjugate.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using kernels::BinaryOp;
using Grads = std::vector<Symbol>;

constexpr auto kPower = []<typename T>(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < 0) throw ExecutionError("the integer {} has no power {}", base, exponent);
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = kMultiply(base, base)) {
      if (exponent % 2 == 1) result = kMultiply(result, base);
    }
    return result;
  } else {
    return static_cast<T>(std::pow(base, exponent));
  }
};

/// `first_wins` says where the first operand was chosen.
/// In a tie the first input gets all, unless a front end has noted another `_share_of_ties`.
Grads chosen_gradient(const Symbol& first_wins, const GradientContext& c) {
  const Symbol zero = scalar_like(c.grad(), 0);
  const Attrs& notes = c.outputs[0].node().def.attrs;
  if (!notes.contains("_share_of_ties"))
    return {where(first_wins, c.grad(), zero), where(first_wins, zero, c.grad())};
  const Symbol tied = equal(c.inputs[0], c.inputs[1]);
  const Symbol share = c.grad() * get_attr<float>(notes, "_share_of_ties");
  return {where(tied, share, where(first_wins, c.grad(), zero)),
          where(tied, c.grad() - share, where(first_wins, zero, c.grad()))};
}

Grads power_gradient(const GradientContext& c) {
  const Symbol& base = c.inputs[0];
  const Symbol& exponent = c.inputs[1];
  Grads grads(2);
  if (c.wanted[0]) grads[0] = c.grad() * exponent * pow(base, exponent - 1);
  if (c.wanted[1])
    grads[1] = c.grad() * c.outputs[0] * log(where(base > 0, base, scalar_like(base, 1)));
  return grads;
}

void infer_add_n(const OpCall& call) {
  if (call.inputs.empty()) throw ValueError("there is nothing to add");
  call.outputs[0].shape = common_shape(call);
}

void add_containers(const KernelContext& c) {
  Tensor sum = c.input(0);
  for (const Tensor* term : c.inputs.subspan(1)) sum = add_values(sum, *term);
  c.output() = std::move(sum);
}

Kernel prepare_add_n(const OpCall& call) {
  if (call.dtype(0) == DType::kVariant) return {add_containers};
  const auto fast = kernels::binary_loop(BinaryOp::kAdd, kernels::Operands::kArrays);
  const BinaryLoop loop = dispatch(kNumericTypes, call.dtype(0), []<typename T>() -> BinaryLoop {
    return binary_loop<T, decltype(kAdd)>;
  });
  return {[=](const KernelContext& c) {
            Tensor& sum = c.output();
            if (c.inputs.size() == 1) copy_elements(c.input(0), 0, sum, 0, sum.size());
            for (size_t index = 1; index < c.inputs.size(); ++index) {
              const void* so_far = index == 1 ? c.input(0).raw() : sum.raw();
              if (sum.dtype() == DType::kFloat32) {
                fast(static_cast<const float*>(so_far), c.in<float>(index), c.out<float>(),
                     sum.size());
              } else {
                loop(so_far, 1, c.input(index).raw(), 1, sum.mutable_raw(), sum.size());
              }
            }
          },
          {{0, 0}}};
}

}  // namespace

void register_arithmetic_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view name, OpDef op) {
    ops.add(fmt::format("{}(x: T, y: T) -> (z: T)", name), std::move(op));
  };
  for (const char* name : {"Add", "AddV2"}) {
    add(name, binary_op(kNumericTypes + TypeSet<std::string>(), kAdd, BinaryOp::kAdd,
                        [](const GradientContext& c) -> Grads {
                          return {c.grad(), c.grad()};
                        }));
  }
  add("Sub",
      binary_op(kNumericTypes, kSubtract, BinaryOp::kSub, [](const GradientContext& c) -> Grads {
        return {c.grad(), -c.grad()};
      }));
  add("Mul",
      binary_op(kNumericTypes, kMultiply, BinaryOp::kMul, [](const GradientContext& c) -> Grads {
        return {c.grad() * c.inputs[1], c.grad() * c.inputs[0]};
      }));
  for (const char* name : {"Div", "RealDiv"}) {
    add(name,
        binary_op(kNumericTypes, kDivide, BinaryOp::kDiv, [](const GradientContext& c) -> Grads {
          const Symbol scaled = c.grad() / c.inputs[1];
          return {scaled, -scaled * c.outputs[0]};
        }));
  }
  add("DivNoNan", binary_op(
                      kInexactTypes, []<typename T>(T a, T b) { return b == T(0) ? T(0) : a / b; },
                      BinaryOp::kDivNoNan,
                      [](const GradientContext& c) -> Grads {
                        const Symbol scaled = divide_no_nan(c.grad(), c.inputs[1]);
                        return {scaled, -scaled * c.outputs[0]};
                      }));
  add("Maximum", binary_op(kRealTypes, kMaximum, BinaryOp::kMaximum, [](const GradientContext& c) {
        return chosen_gradient(c.inputs[0] >= c.inputs[1], c);
      }));
  add("Minimum", binary_op(kRealTypes, kMinimum, BinaryOp::kMinimum, [](const GradientContext& c) {
        return chosen_gradient(c.inputs[0] <= c.inputs[1], c);
      }));
  add("Pow", binary_op(kInexactTypes + kSignedTypes, kPower, std::nullopt, power_gradient));
  add("SquaredDifference", binary_op(
                               kInexactTypes + kSignedTypes,
                               []<typename T>(T a, T b) {
                                 return kMultiply(conjugate(kSubtract(a, b)), kSubtract(a, b));
                               },
                               BinaryOp::kSquaredDifference,
                               [](const GradientContext& c) -> Grads {
                                 const Symbol grad = 2 * c.grad() * (c.inputs[0] - c.inputs[1]);
                                 return {grad, -grad};
                               }));

  ops.add("AddN(inputs: N*T) -> (sum: T)",
          {.accepts = [](DType dtype) { return dtype == DType::kVariant || is_numeric(dtype); },
           .infer = infer_add_n,
           .prepare = prepare_add_n,
           .gradient = [](const GradientContext& c) { return Grads(c.inputs.size(), c.grad()); }});
}

}  // namespace hansa::internal
