// Internal. What the aggregators are built from.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hansa/aggregators/factory.h"
#include "hansa/language/federated.h"

namespace hansa::aggregators::internal {

// In these, `what` starts the message, as in "a mean's value".

/// Throws a `TypeError` unless every tensor has a dtype that `accepts`, which `kind` names.
void check_dtypes(const Type& type, bool (*accepts)(DType), std::string_view kind,
                  std::string_view what);
void check_floating(const Type& type, std::string_view what);
/// Throws a `TypeError` unless every shape is fully known.
void check_static(const Type& type, std::string_view what);
/// Throws a `TypeError` unless there is a tensor, and all have its dtype.
void check_one_dtype(const Type& type, std::string_view what);
/// Throws a `TypeError` unless it is a real scalar.
void check_weight(const Type& type);
void check_unweighted(const Factory& factory, std::string_view what);
/// Throws a `ValueError` unless the number is above zero, and stays so and finite as a float32.
void check_positive(double number, std::string_view what);
/// Throws a `TypeError` unless the process takes `{float32}@CLIENTS` besides its state, gives the
/// state alone, and reports `float32@SERVER`.
void check_scalar_estimator(const EstimationProcess& process, std::string_view what);

/// A state at the server: how it starts, and its type.
struct State {
  State(const IterativeProcess& process)
      : initialize(process.initialize), type(process.state_type()) {}
  explicit State(Computation initialize_fn)
      : initialize(std::move(initialize_fn)), type(initialize.type().result()) {}

  /// The state that starts as the result of a local computation with no parameter.
  static State computed(const Computation& local);
  /// A field for each part. A name may be empty.
  static State zip(const std::vector<std::pair<std::string, State>>& parts);

  Computation initialize;
  Type type;
};

/// The arguments of an aggregation's `next`.
struct Round {
  /// Calls `inner` with this round's weight, if there is one.
  Traced forward(const AggregationProcess& inner, const Traced& inner_state,
                 const Traced& inner_value) const;

  Traced state;
  Traced value;
  std::optional<Traced> weight;
};

AggregationProcess make_process(const State& state, const Type& value,
                                const std::optional<Type>& weight,
                                const std::function<Traced(const Round&)>& next);

/// A factory that is weighted, and private, if `inner` is.
Factory around(const Factory& inner, Factory::Make make);

/// Traces `fn` as a local computation, with a `Symbols` for each of the values, and maps it over
/// them. They have one placement.
template <typename Fn>
Traced map_local(const std::vector<Traced>& values, Fn fn) {
  const Traced argument = values.size() == 1 ? values[0] : federated_zip(Traced::tuple(values));
  return federated_map(local_computation(argument.type().member(), std::move(fn)), argument);
}

/// A scalar constant in the graph of `beside`.
Symbol constant(const Symbol& beside, DType dtype, double value);
/// A float64 tensor as it is, and any other as float32.
Symbol widened(const Symbol& x);
Symbol flattened(const Symbol& x);
/// A vector of known length, with zeros up to `length`.
Symbol padded(const Symbol& vector, int64_t length);
Symbol clamp(const Symbol& x, const Symbol& least, const Symbol& most);
Symbol nan_to_zero(const Symbol& x);
/// Casts each tensor to the dtype of its place in `type`, and gives them that structure.
Symbols cast_leaves(const Symbols& values, const Type& type);
/// An int64[2] for the stateless random ops, drawn as `random_uniform` is.
Symbol fresh_seed(const GraphBuilder& graph);
/// A vector of uint8 or uint16 with random bits, which depend only on the seed.
Symbol random_bits(const Symbol& seed, int64_t length, DType dtype);
/// The L2 norm of all the tensors together, as a float32. There must be at least one.
Symbol l2_norm(const Symbols& values);
/// The largest and the smallest of all the elements, or NaN. There must be at least one tensor.
Symbol largest(const Symbols& values, DType dtype);
Symbol smallest(const Symbols& values, DType dtype);

}  // namespace hansa::aggregators::internal
