#include "hansa/backends/cpu/fused_product.h"

#include "hansa/graph/precision.h"
#include "hansa/ops/matmul.h"
#include "hansa/ops/window.h"

namespace hansa::engine {
namespace {

using kernels::Activation;

/// The attribute that gives the position of the role's input.
const char* name_of(Role role) {
  constexpr std::array kNames = {"_bias", "_relu", "_scale", "_addend", "_negated", "_live"};
  return kNames[static_cast<size_t>(role)];
}

int position(const Attrs& attrs, Role role) {
  return attrs.contains(name_of(role)) ? static_cast<int>(get_attr<int64_t>(attrs, name_of(role)))
                                       : -1;
}

template <typename T>
const T* optional_input(const KernelContext& c, int position) {
  return position < 0 ? nullptr : c.in<T>(position);
}

Activation activation(const Attrs& attrs) {
  return position(attrs, Role::kRelu) < 0 ? Activation::kNone : Activation::kRelu;
}

Kernel prepare_matmul(const OpCall& call) {
  const kernels::Gemm gemm(internal::resolve_matmul(call));
  const auto at = [&](Role role) { return position(call.attrs, role); };
  const int addend = at(Role::kAddend);
  Kernel kernel{.scratch_bytes = gemm.scratch_bytes()};
  if (addend >= 0) kernel.reuse = {{0, addend}};
  kernel.run = [gemm, addend, bias = at(Role::kBias), scale = at(Role::kScale),
                live = at(Role::kLive), sign = at(Role::kNegated) < 0 ? 1.0F : -1.0F,
                finish = activation(call.attrs)](const KernelContext& c) {
    gemm.run({.a = c.in<float>(0),
              .b = c.in<float>(1),
              .out = c.out<float>(),
              .alpha = scale < 0 ? sign : sign * *c.in<float>(scale),
              .addend = optional_input<float>(c, addend),
              .bias = optional_input<float>(c, bias),
              .activation = finish,
              .live = optional_input<bool>(c, live)},
             c.scratch);
  };
  return kernel;
}

Kernel prepare_conv(const OpCall& call) {
  const int bias = position(call.attrs, Role::kBias);
  const kernels::ConvForward conv(
      internal::resolve_convolution(call.attrs, call.shape(0), call.shape(1)), bias >= 0,
      activation(call.attrs));
  return {.run =
              [conv, bias](const KernelContext& c) {
                conv.run(c.in<float>(0), c.in<float>(1), optional_input<float>(c, bias),
                         c.out<float>(), c.scratch);
              },
          .scratch_bytes = conv.scratch_bytes()};
}

bool is_fused(const Instruction& product) {
  return product.is("_FusedMatMul") || product.is("_FusedConv2D");
}

}  // namespace

bool is_matrix_product(const Program& program, const Instruction& instruction) {
  return instruction.is("_FusedMatMul") ||
         (instruction.is("MatMul") && program.is_static_float(instruction));
}

void make_fused(Instruction& product) {
  static const OpDef matmul = fused_op("_FusedMatMul", prepare_matmul);
  static const OpDef conv = fused_op("_FusedConv2D", prepare_conv);
  if (is_fused(product)) return;
  // A graph may have put anything under the names that are used here.
  Attrs attrs = *product.attrs;
  std::erase_if(attrs, [](const auto& attr) {
    return attr.first.starts_with('_') && attr.first != internal::kPrecision;
  });
  product.attrs = std::make_shared<const Attrs>(std::move(attrs));
  product.op = product.is("MatMul") ? &matmul : &conv;
}

void add_role(Instruction& product, Role role, std::optional<Id> value) {
  make_fused(product);
  Attrs attrs = *product.attrs;
  attrs.emplace(name_of(role), std::ssize(product.inputs));
  product.attrs = std::make_shared<const Attrs>(std::move(attrs));
  if (value) product.inputs.push_back(*value);
}

bool has_role(const Instruction& product, Role role) {
  return is_fused(product) && position(*product.attrs, role) >= 0;
}

std::optional<Id> role_input(const Instruction& product, Role role) {
  if (!has_role(product, role)) return std::nullopt;
  return product.inputs[position(*product.attrs, role)];
}

}  // namespace hansa::engine
