#include "hansa/local/leafwise.h"

#include <algorithm>

#include "hansa/ops/math.h"

namespace hansa::leafwise {

Symbols zeros(const GraphBuilder& graph, const Type& type) {
  std::vector<Symbol> leaves;
  for (const Type& leaf : type.leaves()) leaves.push_back(hansa::zeros(graph, leaf.spec()));
  return Symbols::from_leaves(leaves, type);
}

Symbols add(const Symbols& a, const Symbols& b) {
  return map_leaves(a, b, [](const Symbol& x, const Symbol& y) { return x + y; });
}

Symbols subtract(const Symbols& a, const Symbols& b) {
  return map_leaves(a, b, [](const Symbol& x, const Symbol& y) { return x - y; });
}

Symbols scale(const Symbols& values, const Symbol& factor) {
  return map_leaves(values, [&](const Symbol& x) { return cast(factor, x.dtype()) * x; });
}

Symbols where(const Symbol& condition, const Symbols& if_true, const Symbols& if_false) {
  return map_leaves(if_true, if_false, [&](const Symbol& x, const Symbol& y) {
    return hansa::where(condition, x, y);
  });
}

Symbols zero_unless(const Symbol& condition, const Symbols& values) {
  return map_leaves(values, [&](const Symbol& x) {
    return hansa::where(condition, x, hansa::zeros(x.graph(), {x.dtype()}));
  });
}

Symbol all_finite(const GraphBuilder& graph, const Symbols& values) {
  Symbol all;
  for (const Symbol& leaf : values.leaves()) {
    if (!is_floating(leaf.dtype())) continue;
    const Symbol finite = reduce_all(is_finite(leaf));
    all = all.is_valid() ? logical_and(all, finite) : finite;
  }
  return all.is_valid() ? all : graph.constant(Tensor::scalar(true));
}

Symbol norm(const Symbols& values) {
  Symbol halves;
  for (const Symbol& leaf : values.leaves()) {
    const Symbol half = cast(leaf.graph().apply("L2Loss", {leaf}), DType::kFloat64);
    halves = halves.is_valid() ? halves + half : half;
  }
  if (!halves.is_valid()) throw ValueError("a norm needs at least one tensor");
  return sqrt(2 * halves);
}

Symbols clip_by_norm(const Symbols& values, const Symbol& bound) {
  const Symbol length = norm(values);
  const Symbol most = cast(bound, DType::kFloat64);
  return scale(values, hansa::where(length > most, most / length, scalar_like(length, 1)));
}

Symbols with_field(const Symbols& values, const std::string& name, const Symbols& value) {
  std::vector<NamedSymbols> fields = values.fields();
  const auto found = std::ranges::find(fields, name, &NamedSymbols::name);
  if (found == fields.end()) {
    fields.push_back({name, value});
    // With a further field it is another struct, which the tag says nothing about.
    return Symbols::structure(std::move(fields));
  }
  found->value = value;
  return Symbols::structure(std::move(fields), values.type().tag());
}

}  // namespace hansa::leafwise
