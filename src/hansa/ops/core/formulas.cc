#include "hansa/ops/core/formulas.h"

#include "hansa/autodiff/backpropagation.h"
#include "hansa/graph/outline.h"
#include "hansa/ops/math.h"

namespace hansa::internal {

using Symbols = std::vector<Symbol>;

bool is_float32_or_64(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

std::function<Symbols(const GradientContext&)> gradient_of(const OpFormula& formula) {
  return [formula](const GradientContext& c) {
    return gradient_as([&](const Symbols& inputs) { return formula(c.attrs, inputs); }, c);
  };
}

OpFormula backward_of(const OpFormula& forward, size_t count) {
  return [forward, count](const Attrs& attrs, const Symbols& all) {
    const std::span<const Symbol> inputs(all.data(), all.size() - 1);
    std::vector<bool> wanted(inputs.size());
    std::fill_n(wanted.begin(), count, true);
    Symbols grads = pull_back([&](const Symbols& own) { return forward(attrs, own); }, inputs,
                              wanted, {&all.back(), 1});
    grads.resize(count);
    return grads;
  };
}

Symbols sizes_of(const Symbol& x, int rank) {
  x.refine_shape(Shape::unknown_dims(rank));
  return outputs_of(x.graph(), x.graph().add("Unpack", {shape_of(x)}, {{"num", rank}}));
}

}  // namespace hansa::internal
