#include <set>

#include "hansa/backends/cpu/fusions.h"
#include "hansa/ops/matmul.h"
#include "hansa/ops/window.h"

namespace hansa::engine {
namespace {

using kernels::Activation;

// A fused product keeps its op's attributes and first two inputs. These attributes give the
// positions of the inputs that it has gained.
constexpr const char* kBias = "_bias";
constexpr const char* kScale = "_scale";
constexpr const char* kAddend = "_addend";
constexpr const char* kNegated = "_negated";
constexpr const char* kRelu = "_relu";

int position(const OpCall& call, const char* role) {
  return call.attrs.contains(role) ? static_cast<int>(call.attr<int64_t>(role)) : -1;
}

Activation activation(const OpCall& call) {
  return call.attrs.contains(kRelu) ? Activation::kRelu : Activation::kNone;
}

Kernel prepare_matmul(const OpCall& call) {
  const kernels::Gemm gemm(internal::resolve_matmul(call));
  const int addend = position(call, kAddend);
  Kernel kernel{.scratch_bytes = gemm.scratch_bytes()};
  if (addend >= 0) kernel.reuse = {{0, addend}};
  kernel.run = [gemm, addend, bias = position(call, kBias), scale = position(call, kScale),
                sign = call.attrs.contains(kNegated) ? -1.0F : 1.0F,
                finish = activation(call)](const KernelContext& c) {
    gemm.run({.a = c.in<float>(0),
              .b = c.in<float>(1),
              .out = c.out<float>(),
              .alpha = scale < 0 ? sign : sign * *c.in<float>(scale),
              .addend = addend < 0 ? nullptr : c.in<float>(addend),
              .bias = bias < 0 ? nullptr : c.in<float>(bias),
              .activation = finish},
             c.scratch);
  };
  return kernel;
}

Kernel prepare_conv(const OpCall& call) {
  const int bias = position(call, kBias);
  const kernels::ConvForward conv(
      internal::resolve_convolution(call.attrs, call.shape(0), call.shape(1)), bias >= 0,
      activation(call));
  return {.run =
              [conv, bias](const KernelContext& c) {
                conv.run(c.in<float>(0), c.in<float>(1), bias < 0 ? nullptr : c.in<float>(bias),
                         c.out<float>(), c.scratch);
              },
          .scratch_bytes = conv.scratch_bytes()};
}

const OpDef& fused_version(const Instruction& product) {
  static const OpDef matmul = fused_op("_FusedMatMul", prepare_matmul);
  static const OpDef conv = fused_op("_FusedConv2D", prepare_conv);
  return product.is("MatMul") || product.op == &matmul ? matmul : conv;
}

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program) {
    for (const Instruction& instruction : program.code) {
      if (instruction.is("Mul"))
        factors_.insert(instruction.inputs.begin(), instruction.inputs.end());
    }
  }

  void run() {
    for (Instruction& instruction : program_.code) {
      if (!program_.is_static_float(instruction)) continue;
      const bool adds = instruction.is("AddV2") || instruction.is("Add");
      if (instruction.is("Relu")) {
        absorb_relu(instruction);
      } else if (instruction.is("BiasAdd")) {
        if (get_attr<std::string>(*instruction.attrs, "data_format") == "NHWC") {
          absorb_bias(instruction, 0);
        }
      } else if (instruction.is("Sub")) {
        absorb_addend(instruction, 1);
      } else if (adds && !absorb_bias(instruction, 0) && !absorb_bias(instruction, 1) &&
                 !absorb_addend(instruction, 1)) {
        absorb_addend(instruction, 0);
      }
    }
  }

 private:
  const Shape& shape(Id id) const { return program_.values[id].shape; }

  const Instruction* source(Id value, std::initializer_list<std::string_view> ops) const {
    for (const std::string_view op : ops) {
      const Instruction* found = uses_.sole_source(value, op);
      if (found == nullptr || !program_.is_static_float(*found)) continue;
      const bool is_grouped =
          found->is("Conv2D") && shape(found->inputs[0])[3] != shape(found->inputs[1])[2];
      if (!is_grouped) return found;
    }
    return nullptr;
  }

  /// Makes `last` do the work of `product` too. A role with no value is a flag.
  static void absorb(Instruction& last, const Instruction& product,
                     const std::vector<std::pair<const char*, std::optional<Id>>>& roles) {
    Attrs attrs = *product.attrs;
    // A graph may have put anything under the names that are used here.
    if (product.op != &fused_version(product))
      std::erase_if(attrs, [](const auto& attr) { return attr.first.starts_with('_'); });
    last.inputs = product.inputs;
    for (const auto& [role, value] : roles) {
      attrs.emplace(role, std::ssize(last.inputs));
      if (value) last.inputs.push_back(*value);
    }
    last.op = &fused_version(product);
    last.attrs = std::make_shared<const Attrs>(std::move(attrs));
    last.name = product.name;
  }

  void absorb_relu(Instruction& relu) const {
    const Instruction* product =
        source(relu.inputs[0], {"MatMul", "Conv2D", "_FusedMatMul", "_FusedConv2D"});
    if (product != nullptr) absorb(relu, *product, {{kRelu, std::nullopt}});
  }

  /// `side` is the input that may be the product.
  bool absorb_bias(Instruction& add, size_t side) const {
    const Instruction* product = source(add.inputs[side], {"MatMul", "Conv2D"});
    const Id bias = add.inputs[1 - side];
    if (product == nullptr || shape(add.outputs[0]) != shape(add.inputs[side])) return false;
    const int64_t width = shape(add.outputs[0])[-1];
    if (shape(bias).is_scalar() || shape(bias)[-1] != width || shape(bias).elements() != width)
      return false;
    absorb(add, *product, {{kBias, bias}});
    return true;
  }

  bool absorb_addend(Instruction& add, size_t side) const {
    // A sum that is then scaled, as momentum's is, costs less as part of that chain.
    if (factors_.contains(add.outputs[0])) return false;
    const Id addend = add.inputs[1 - side];
    std::vector<std::pair<const char*, std::optional<Id>>> roles = {{kAddend, addend}};
    bool negated = add.is("Sub");
    const auto without_sign = [&](Id value) {
      const Instruction* negation = source(value, {"Neg"});
      negated = negated != (negation != nullptr);
      return negation == nullptr ? value : negation->inputs[0];
    };
    Id term = without_sign(add.inputs[side]);
    if (const Instruction* scaling = source(term, {"Mul"})) {
      const size_t scale = shape(scaling->inputs[0]).is_scalar() ? 0 : 1;
      if (!shape(scaling->inputs[scale]).is_scalar()) return false;
      term = without_sign(scaling->inputs[1 - scale]);
      roles.emplace_back(kScale, scaling->inputs[scale]);
    }
    if (negated) roles.emplace_back(kNegated, std::nullopt);
    const Instruction* product = source(term, {"MatMul"});
    if (product == nullptr || shape(addend) != shape(product->outputs[0])) return false;
    absorb(add, *product, roles);
    return true;
  }

  Program& program_;
  Uses uses_;
  std::set<Id> factors_;
};

}  // namespace

void fuse_products(Program& program) { Fuser(program).run(); }

}  // namespace hansa::engine
