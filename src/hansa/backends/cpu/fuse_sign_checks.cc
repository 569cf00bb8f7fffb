#include <algorithm>
#include <bit>
#include <limits>

#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {
namespace {

constexpr int32_t kSignBit = std::numeric_limits<int32_t>::min();

void replace_negative_zeros(const KernelContext& c) {
  const float* in = c.in<float>(0);
  const float instead = *c.in<float>(1);
  std::transform(in, in + c.input(0).size(), c.out<float>(), [instead](float x) {
    return x == 0 && std::bit_cast<int32_t>(x) < 0 ? instead : x;
  });
}

class Matcher {
 public:
  explicit Matcher(Program& program) : program_(program), uses_(program) {}

  /// Whether `condition` is `x == 0 && (bitcast(x) & sign bit) < 0`.
  bool finds_negative_zeros(Id condition, Id x) const {
    const Instruction* both = uses_.sole_source(condition, "LogicalAnd");
    if (both == nullptr || operand(both->inputs[0], "Equal", 0.0F) != x) return false;
    const std::optional<Id> sign = operand(both->inputs[1], "Less", int32_t{0});
    const std::optional<Id> bits = sign ? operand(*sign, "BitwiseAnd", kSignBit) : std::nullopt;
    const Instruction* cast = bits ? uses_.sole_source(*bits, "Bitcast") : nullptr;
    return cast != nullptr && cast->inputs[0] == x;
  }

 private:
  /// `a`, if `value` is `op(a, scalar)`.
  template <typename T>
  std::optional<Id> operand(Id value, std::string_view op, T scalar) const {
    const Instruction* source = uses_.sole_source(value, op);
    if (source == nullptr) return std::nullopt;
    const Tensor& given = program_.values[source->inputs[1]].value;
    const bool fits = given.is_valid() && given.spec() == Tensor::scalar(scalar).spec() &&
                      given.item<T>() == scalar;
    return fits ? std::optional(source->inputs[0]) : std::nullopt;
  }

  const Program& program_;
  Uses uses_;
};

}  // namespace

void fuse_sign_checks(Program& program) {
  static const OpDef fused = fused_op("_ReplaceNegativeZeros",
                                      [](const OpCall&) { return Kernel{replace_negative_zeros}; });
  const Matcher matcher(program);
  for (Instruction& select : program.code) {
    if (!select.is("SelectV2") || !program.is_static(select) ||
        program.values[select.outputs[0]].dtype != DType::kFloat32 ||
        !program.values[select.inputs[1]].shape.is_scalar() ||
        !matcher.finds_negative_zeros(select.inputs[0], select.inputs[2]))
      continue;
    select.op = &fused;
    select.inputs = {select.inputs[2], select.inputs[1]};
  }
}

}  // namespace hansa::engine
