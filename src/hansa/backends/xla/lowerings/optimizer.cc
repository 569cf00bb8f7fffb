// The ops that update a variable and its optimizer's slots, by the native kernels' own formulas.
#include "hansa/backends/xla/lowerings/lowering.h"
#include "hansa/backends/xla/lowerings/precision.h"
#include "hansa/ops/core/update_rules.h"

namespace hansa::xla {

// The rules find these by their arguments' namespace.
static void operator+=(Val& a, const Val& b) { a = a + b; }
static void operator-=(Val& a, const Val& b) { a = a - b; }
static Val abs(const Val& x) { return apply("abs", {x}); }
static Val sqrt(const Val& x) { return apply("sqrt", {x}); }
static Val max(const Val& a, const Val& b) { return select(a < b, b, a); }

namespace {

using namespace internal::update_rules;

template <size_t kVariables, const auto& kRule>
void update(Use& use, const UpdateOp<kVariables, kRule>& op) {
  const size_t grad_input = std::ranges::find(op.inputs, "grad") - op.inputs.begin();
  const Val grad = use[grad_input];
  std::array<Val, kVariables> variables;
  for (size_t input = 0; input < kVariables; ++input) {
    const Val value = use.read(input);
    if (value.dtype != grad.dtype || value.dims != grad.dims)
      throw Unlowerable("the variable of input {} does not fit the gradient", input);
    variables[input] = widened(value);
  }
  Vals scalars;
  for (size_t input = kVariables; input < use.input_count(); ++input) {
    if (input != grad_input) scalars.push_back(widened(use[input]));
  }
  scalars.resize(kMostScalars, scalar_like(scalars[0], 0));

  kRule(variables, widened(grad), scalars,
        !op.flag.empty() && use.attr<bool>(op.flag.begin()->first));
  for (size_t input = 0; input < kVariables; ++input)
    use.write(input, convert(variables[input], grad.dtype));
  for (size_t input = 1; input < kVariables; ++input) {
    for (size_t other = 0; other < input; ++other) {
      if (use.read(other).id == use.read(input).id)
        throw Unlowerable("inputs {} and {} are the same variable", other, input);
    }
  }
}

}  // namespace

void add_optimizer_lowerings(Lowerings& table) {
  for_each_update_op([&](const auto& op) {
    table.add("ResourceApply" + op.name, [op](Use& use) {
      update(use, op);
      return Vals();
    });
  });
}

}  // namespace hansa::xla
