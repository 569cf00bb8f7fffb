#include "hansa/aggregators/encoded.h"

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/exact_sum.h"
#include "hansa/aggregators/parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

Value empty_for_each_tensor(const Type& type) {
  if (!type.is_struct()) return {};
  std::vector<std::pair<std::string, Value>> fields;
  for (const Field& field : type.fields())
    fields.emplace_back(field.name, empty_for_each_tensor(field.type));
  return Value::structure(std::move(fields));
}

/// Totals are kept in at least float32.
TensorSpec total_spec(const Type& leaf) {
  return {leaf.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32, leaf.shape()};
}

/// An encoder, for the tensors of one type.
class Codec {
 public:
  Codec(Encoder encoder, int64_t threshold, const Type& type)
      : encoder_(std::move(encoder)), threshold_(threshold), leaves_(type.leaves()) {}

  /// It has an element for each tensor.
  Symbols encode(const Symbols& value) const {
    std::vector<Symbols> sent;
    for (const Symbol& x : value.leaves()) {
      sent.push_back(applies(x.shape()) ? encoder_.encode(internal::widened(internal::flattened(x)))
                                        : Symbols(x));
    }
    return Symbols::tuple(sent);
  }

  Symbols decode(const Symbols& sent) const {
    std::vector<Symbols> decoded;
    for (size_t index = 0; index < leaves_.size(); ++index) {
      const auto [dtype, shape] = total_spec(leaves_[index]);
      decoded.emplace_back(applies(shape)
                               ? reshape(encoder_.decode(sent[index], {dtype, {shape.elements()}}),
                                         shape.to_vector())
                               : cast(sent[index], dtype));
    }
    return Symbols::tuple(decoded);
  }

  Type total_type() const {
    std::vector<Type> totals;
    for (const Type& leaf : leaves_) totals.emplace_back(total_spec(leaf));
    return Type::tuple(totals);
  }

 private:
  bool applies(const Shape& shape) const { return shape.elements() > threshold_; }

  Encoder encoder_;
  int64_t threshold_;
  std::vector<Type> leaves_;
};

Traced decoded_sum(const Codec& codec, const Type& type, const internal::Round& round) {
  const Traced encoded =
      internal::map_local({round.value}, [&](const Symbols& value) { return codec.encode(value); });
  const Traced sent =
      round.weight ? federated_zip(Traced::tuple({encoded, *round.weight})) : encoded;
  const Type totals = codec.total_type();
  const Computation zero =
      local_computation([&](const GraphBuilder& graph) { return leafwise::zeros(graph, totals); });
  const Computation accumulate = local_computation(
      Type::tuple({totals, sent.type().member()}), [&](const Symbols& total, const Symbols& one) {
        return leafwise::add(total, round.weight ? leafwise::scale(codec.decode(one[0]), one[1])
                                                 : codec.decode(one));
      });
  const Computation merge = local_computation(Type::tuple({totals, totals}), leafwise::add);
  const Traced total =
      federated_aggregate(sent, zero(), accumulate, merge,
                          federated_computation(totals, [](const Traced& x) { return x; }));

  const auto finish = [&](const Symbols& result) { return internal::cast_leaves(result, type); };
  if (!round.weight) return internal::map_local({total}, finish);
  return internal::map_local({total, internal::exact_sum(*round.weight)},
                             [&](const Symbols& weighted, const Symbol& weight) {
                               return finish(map_leaves(weighted, [&](const Symbol& x) {
                                 return x / cast(weight, x.dtype());
                               }));
                             });
}

Factory::Make make_encoded(const Encoder& encoder, int64_t threshold) {
  if (threshold < 0) throw ValueError("the threshold cannot be negative, got {}", threshold);
  return [=](const Type& type, const std::optional<Type>& weight) {
    internal::check_floating(type, "the value to encode");
    internal::check_static(type, "the value to encode");
    if (weight) internal::check_weight(*weight);
    const Codec codec(encoder, threshold, type);
    const internal::State state(federated_computation(
        [&] { return federated_value(empty_for_each_tensor(type), kServer); }));
    return internal::make_process(state, type, weight, [&](const internal::Round& round) {
      return measured_output(round.state, decoded_sum(codec, type, round), nothing_at_server());
    });
  };
}

using declared::Values;

constexpr int kMostBits = 16;

int bits_in(const Values& values) { return static_cast<int>(values.integer("bits")); }

/// The mean through the encoder that `make` gives.
AggregatorDef encoder_def(declared::Declaration declaration, Encoder (*make)(const Values&)) {
  declaration.parameters.push_back(declared::integer("threshold", 0).within(0));
  return {.declaration = std::move(declaration),
          .make = [make](const Values& values, const Factory&) {
            return encoded_mean(make(values), values.integer("threshold"));
          }};
}

}  // namespace

Factory encoded_sum(const Encoder& encoder, int64_t threshold) {
  return {.make = make_encoded(encoder, threshold)};
}

Factory encoded_mean(const Encoder& encoder, int64_t threshold) {
  return {.make = make_encoded(encoder, threshold), .weighted = true};
}

AggregatorDef quantize_def() {
  return encoder_def(
      {"quantize",
       "The mean of updates rounded at random, without bias, to even levels between each tensor's "
       "extremes. A tensor of `threshold` elements or fewer is sent whole",
       {declared::integer("bits", 8).within(1, kMostBits)}},
      [](const Values& values) { return quantize(bits_in(values)); });
}

AggregatorDef discretize_def() {
  return encoder_def(
      {"discretize",
       "The mean of updates rounded to the nearest multiple of `step` that a signed number of "
       "`bits` can count",
       {declared::number("step"), declared::integer("bits", 8).within(1, kMostBits)}},
      [](const Values& values) { return discretize(values.number("step"), bits_in(values)); });
}

AggregatorDef top_k_def() {
  return encoder_def(
      {"top_k",
       "The mean of the largest `fraction` of each tensor, quantised if `bits` is set. What is "
       "dropped is not carried to the next round",
       {declared::number("fraction"), declared::integer("bits").within(1, kMostBits).or_absent()}},
      [](const Values& values) {
        std::optional<Encoder> kept;
        if (values.has("bits")) kept = quantize(bits_in(values));
        return keep_top_k(values.number("fraction"), kept);
      });
}

}  // namespace hansa::aggregators
