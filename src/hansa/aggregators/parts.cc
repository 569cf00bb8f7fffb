#include "hansa/aggregators/parts.h"

#include <limits>

#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators::internal {
namespace {

using Reduction = Symbol (*)(const Symbol&, const Axes&, bool);

Symbol reduce_leaves(const Symbols& values, DType dtype, Reduction reduce) {
  std::vector<Symbol> each;
  for (const Symbol& x : values.leaves())
    each.push_back(cast(reduce(flattened(x), {}, false), dtype));
  return reduce(stack(each), {}, false);
}

}  // namespace

void check_dtypes(const Type& type, bool (*accepts)(DType), std::string_view kind,
                  std::string_view what) {
  for (const Type& leaf : type.leaves()) {
    if (!leaf.is_tensor() || !accepts(leaf.dtype()))
      throw TypeError("{} must be {} tensors, but is {}", what, kind, type);
  }
}

void check_floating(const Type& type, std::string_view what) {
  check_dtypes(type, is_floating, "floating-point", what);
}

void check_static(const Type& type, std::string_view what) {
  for (const Type& leaf : type.leaves()) {
    if (!leaf.shape().is_static())
      throw TypeError("{} must have fully known shapes, but is {}", what, type);
  }
}

void check_one_dtype(const Type& type, std::string_view what) {
  const std::vector<Type> leaves = type.leaves();
  if (leaves.empty() ||
      std::ranges::count(leaves, leaves[0].dtype(), &Type::dtype) < std::ssize(leaves))
    throw TypeError("{} must be tensors of one dtype, but is {}", what, type);
}

void check_weight(const Type& type) {
  if (!type.is_tensor() || !is_real(type.dtype()) || !type.shape().is_scalar())
    throw TypeError("a weight must be an integer or floating-point scalar, but is {}", type);
}

void check_unweighted(const Factory& factory, std::string_view what) {
  if (factory.weighted) throw TypeError("{} must be an unweighted aggregator", what);
}

void check_positive(double number, std::string_view what) {
  using Limits = std::numeric_limits<float>;
  if (number >= Limits::min() && number <= Limits::max()) return;
  throw ValueError("{} must be a positive number that float32 holds, got {}", what, number);
}

void check_scalar_estimator(const EstimationProcess& process, std::string_view what) {
  const Type& next = process.next.type();
  const Type& parameter = *next.parameter();
  if (!parameter.is_struct() || parameter.size() != 2 ||
      !parameter[1].is_assignable_from(at_clients(DType::kFloat32)) ||
      !process.state_type().is_at(kServer) ||
      !process.state_type().is_assignable_from(next.result())) {
    throw TypeError(
        "the next of {} must be (<S@SERVER,{{float32}}@CLIENTS> -> S@SERVER), but is {}", what,
        next);
  }
  const Type& estimate = process.report.type().result();
  if (!at_server(DType::kFloat32).is_assignable_from(estimate))
    throw TypeError("{} must report float32@SERVER, but reports {}", what, estimate);
}

State State::computed(const Computation& local) {
  return State(federated_computation([&] { return federated_eval(local, kServer); }));
}

State State::zip(const std::vector<std::pair<std::string, State>>& parts) {
  State whole(federated_computation([&] {
    std::vector<NamedTraced> states;
    for (const auto& [name, part] : parts) states.push_back({name, part.initialize()});
    return federated_zip(Traced::structure(states));
  }));
  std::vector<Field> fields;
  for (const auto& [name, part] : parts) fields.push_back({name, part.type.member()});
  whole.type = at_server(Type::structure(std::move(fields)));
  return whole;
}

Traced Round::forward(const AggregationProcess& inner, const Traced& inner_state,
                      const Traced& inner_value) const {
  return weight ? inner.next(inner_state, inner_value, *weight)
                : inner.next(inner_state, inner_value);
}

AggregationProcess make_process(const State& state, const Type& value,
                                const std::optional<Type>& weight,
                                const std::function<Traced(const Round&)>& next) {
  std::vector<Field> fields = {{"state", state.type}, {"value", at_clients(value)}};
  if (weight) fields.push_back({"weight", at_clients(*weight)});
  const auto body = [&](const Traced& arguments) {
    Round round{arguments[0], arguments[1]};
    if (weight) round.weight = arguments[2];
    return next(round);
  };
  return {state.initialize, federated_computation(Type::structure(std::move(fields)), body)};
}

Factory around(const Factory& inner, Factory::Make make) {
  return {.make = std::move(make), .weighted = inner.weighted, .is_private = inner.is_private};
}

Symbol constant(const Symbol& beside, DType dtype, double value) {
  return beside.graph().constant(Tensor::full(dtype, {}, value));
}

Symbol widened(const Symbol& x) {
  return x.dtype() == DType::kFloat64 ? x : cast(x, DType::kFloat32);
}

Symbol flattened(const Symbol& x) { return reshape(x, std::vector<int64_t>{x.shape().elements()}); }

Symbol padded(const Symbol& vector, int64_t length) {
  const int64_t missing = length - vector.shape()[0];
  return missing == 0 ? vector
                      : concat({vector, zeros(vector.graph(), {vector.dtype(), {missing}})});
}

Symbol clamp(const Symbol& x, const Symbol& least, const Symbol& most) {
  return minimum(maximum(x, least), most);
}

Symbol nan_to_zero(const Symbol& x) {
  return where(x.graph().apply("IsNan", {x}), scalar_like(x, 0), x);
}

Symbols cast_leaves(const Symbols& values, const Type& type) {
  std::vector<Symbol> leaves = values.leaves();
  std::ranges::transform(leaves, type.leaves(), leaves.begin(),
                         [](const Symbol& x, const Type& leaf) { return cast(x, leaf.dtype()); });
  return Symbols::from_leaves(leaves, type);
}

Symbol fresh_seed(const GraphBuilder& graph) {
  const auto number = [&](int64_t value) { return graph.constant(Tensor::scalar(value)); };
  // It is far enough from the largest int64 to be counted up.
  return graph.apply("RandomUniformInt",
                     {shape_constant(graph, {2}), number(0), number(int64_t{1} << 62)});
}

Symbol random_bits(const Symbol& seed, int64_t length, DType dtype) {
  const GraphBuilder& graph = seed.graph();
  const auto per_word = static_cast<int64_t>(sizeof(int32_t) / size_of(dtype));
  const Symbol words =
      graph.apply("StatelessRandomUniformFullInt",
                  {shape_constant(graph, {(length + per_word - 1) / per_word}), seed},
                  {{"dtype", DType::kInt32}});
  return slice(flattened(graph.apply("Bitcast", {words}, {{"type", dtype}})), {0}, {length});
}

Symbol l2_norm(const Symbols& values) {
  return cast(leafwise::norm(map_leaves(values, widened)), DType::kFloat32);
}

Symbol largest(const Symbols& values, DType dtype) {
  return reduce_leaves(values, dtype, reduce_max);
}

Symbol smallest(const Symbols& values, DType dtype) {
  return reduce_leaves(values, dtype, reduce_min);
}

}  // namespace hansa::aggregators::internal
