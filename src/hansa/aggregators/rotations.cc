#include <bit>
#include <cmath>
#include <numbers>

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/noise_flow.h"
#include "hansa/aggregators/parts.h"
#include "hansa/aggregators/transforms.h"
#include "hansa/local/arithmetic.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::flattened;
using internal::map_local;
using internal::State;

constexpr int kMostRepeats = 100;

/// An orthogonal map of float32 vectors, chosen by a seed.
struct Rotation {
  using Map = std::function<Symbol(const Symbol& vector, const Symbol& seed)>;

  std::string name;
  std::function<int64_t(int64_t length)> padded_length;
  Map forward;
  Map backward;
};

/// Each random byte picks eight signs from a table.
Symbol random_signs(int64_t length, const Symbol& seed) {
  const GraphBuilder& graph = seed.graph();
  std::vector<float> table;
  for (unsigned byte = 0; byte < 256; ++byte) {
    for (unsigned bit = 0; bit < 8; ++bit) table.push_back((byte >> bit & 1U) != 0 ? -1 : 1);
  }
  const Symbol bytes = internal::random_bits(seed, (length + 7) / 8, DType::kUInt8);
  const Symbol signs =
      gather(graph.constant(Tensor::of<float>({256, 8}, table)), cast(bytes, DType::kInt32));
  return slice(flattened(signs), {0}, {length});
}

/// It is symmetric and orthogonal.
Symbol hadamard_matrix(const GraphBuilder& graph, int64_t side) {
  const auto size = static_cast<float>(1 / std::sqrt(side));
  std::vector<float> entries;
  for (int64_t row = 0; row < side; ++row) {
    for (int64_t column = 0; column < side; ++column)
      entries.push_back(std::popcount<uint64_t>(row & column) % 2 == 0 ? size : -size);
  }
  return graph.constant(Tensor::of<float>({side, side}, entries));
}

/// Powers of two whose product is `length`: as many as can be of a side that fills a vector
/// register.
std::vector<int64_t> factors_of(int64_t length) {
  constexpr int kSideBits = 4;
  int bits = std::countr_zero<uint64_t>(length);
  std::vector<int64_t> sides;
  for (int left = std::max(bits / kSideBits, 1); left > 0; --left) {
    sides.push_back(int64_t{1} << (bits / left));
    bits -= bits / left;
  }
  return sides;
}

/// A Hadamard matrix is the Kronecker product of smaller ones. Seen as an array with an axis for
/// each of those, the vector is multiplied along its first axis, which then becomes its last. So
/// the transform is a few matrix products, and nothing is ever transposed.
Rotation hadamard(int64_t block) {
  const auto mixed = [=](int64_t length) {
    const auto whole = static_cast<int64_t>(std::bit_ceil<uint64_t>(length));
    return block == 0 ? whole : std::min(block, whole);
  };
  const auto forward = [=](const Symbol& vector, const Symbol& seed) {
    const int64_t length = vector.shape()[0];
    Symbol x = vector * random_signs(length, seed);
    for (const int64_t side : factors_of(mixed(length)))
      x = matmul(reshape(x, {side, length / side}), hadamard_matrix(x.graph(), side), true);
    return flattened(x);
  };
  const auto backward = [=](const Symbol& vector, const Symbol& seed) {
    const int64_t length = vector.shape()[0];
    std::vector<int64_t> sides = factors_of(mixed(length));
    std::ranges::reverse(sides);
    Symbol x = vector;
    for (const int64_t side : sides)
      x = matmul(hadamard_matrix(x.graph(), side), reshape(x, {length / side, side}), false, true);
    return flattened(x) * random_signs(length, seed);
  };
  const auto padded_length = [=](int64_t length) {
    return std::max<int64_t>((length + mixed(length) - 1) / mixed(length), 1) * mixed(length);
  };
  return {"hd", padded_length, forward, backward};
}

/// The two halves of a vector are the real and the imaginary parts.
Symbol fourier_step(const Symbol& vector, const Symbol& seed, bool inverse) {
  const GraphBuilder& graph = vector.graph();
  const int64_t half = vector.shape()[0] / 2;
  const auto join = [&](const Symbol& real, const Symbol& imaginary) {
    return graph.apply("Complex", {real, imaginary}, {{"Tout", DType::kComplex64}});
  };
  const Symbol angles =
      graph.apply("StatelessRandomUniform", {shape_constant(graph, {half}), seed}) *
      (inverse ? -2 * std::numbers::pi : 2 * std::numbers::pi);
  const Symbol phases = join(graph.apply("Cos", {angles}), graph.apply("Sin", {angles}));
  const Symbol z = join(slice(vector, {0}, {half}), slice(vector, {half}, {half}));
  const Symbol turned =
      inverse ? graph.apply("IFFT", {z}) * phases : graph.apply("FFT", {z * phases});
  return concat({graph.apply("Real", {turned}), graph.apply("Imag", {turned})}) *
         (inverse ? std::sqrt(half) : 1 / std::sqrt(half));
}

Rotation fourier() {
  return {"dft", [](int64_t length) { return std::max<int64_t>(length + length % 2, 2); },
          [](const Symbol& x, const Symbol& seed) { return fourier_step(x, seed, false); },
          [](const Symbol& x, const Symbol& seed) { return fourier_step(x, seed, true); }};
}

Symbol advanced(const Symbol& seed, int64_t uses) {
  return seed + seed.graph().constant(Tensor::vector<int64_t>({0, uses}));
}

Symbols rotate(const Rotation& rotation, int repeats, const Symbols& value, const Symbol& seed) {
  int64_t use = 0;
  return map_leaves(value, [&](const Symbol& x) {
    Symbol vector = internal::padded(cast(flattened(x), DType::kFloat32),
                                     rotation.padded_length(x.shape().elements()));
    for (int done = 0; done < repeats; ++done)
      vector = rotation.forward(vector, advanced(seed, use++));
    return vector;
  });
}

Symbol nearest_integer(const Symbol& x, DType dtype) {
  const Symbol whole = round(x);
  const Symbol result = cast(whole, dtype);
  return hansa::internal::only_if(
      equal(cast(result, x.dtype()), whole), result,
      fmt::format("a rotated sum would wrap in {}, so sum a wider dtype; the total is", dtype),
      {whole});
}

Symbols rotate_back(const Rotation& rotation, int repeats, const Symbols& rotated,
                    const Symbol& seed, const Type& type) {
  std::vector<Symbol> leaves = rotated.leaves();
  const std::vector<Type> wanted = type.leaves();
  for (int64_t index = 0; index < std::ssize(leaves); ++index) {
    const auto& [dtype, shape] = wanted[index].spec();
    Symbol& x = leaves[index];
    for (int left = repeats; left-- > 0;)
      x = rotation.backward(x, advanced(seed, index * repeats + left));
    x = reshape(slice(x, {0}, {shape.elements()}), shape.to_vector());
    x = is_integer(dtype) ? nearest_integer(x, dtype) : cast(x, dtype);
  }
  return Symbols::from_leaves(leaves, type);
}

Factory rotated(const Rotation& rotation, const Factory& inner_factory, int repeats) {
  if (repeats < 1 || repeats > kMostRepeats)
    throw ValueError("a rotation is repeated from 1 to {} times, got {}", kMostRepeats, repeats);
  return internal::around(inner_factory, [=](const Type& type, const std::optional<Type>& weight) {
    internal::check_dtypes(type, is_real, "integer or floating-point", "the value to rotate");
    internal::check_static(type, "the value to rotate");
    const State first_seed = State::computed(local_computation(internal::fresh_seed));
    const Computation forward = local_computation(Type::tuple({type, first_seed.type.member()}),
                                                  [&](const Symbols& value, const Symbol& seed) {
                                                    return rotate(rotation, repeats, value, seed);
                                                  });
    const AggregationProcess inner = inner_factory.create(forward.type().result(), weight);
    if (internal::adds_noise(inner)) {
      throw ValueError(
          "a rotation cannot stand around privacy noise, which is the same in every direction; "
          "remove it");
    }

    const auto next = [&](const internal::Round& round) {
      const Traced seed = round.state[1];
      const Traced output = round.forward(
          inner, round.state[0],
          federated_map(forward, Traced::tuple({round.value, federated_broadcast(seed)})));
      const Traced result =
          map_local({output["result"], seed}, [&](const Symbols& total, const Symbol& used) {
            return rotate_back(rotation, repeats, total, used, type);
          });
      const Traced next_seed = map_local({seed}, [&](const Symbol& used) {
        return advanced(used, repeats * static_cast<int64_t>(type.leaf_count()));
      });
      return measured_output(
          federated_zip(Traced::tuple({output["state"], next_seed})), result,
          federated_zip(Traced::structure({{rotation.name, output["measurements"]}})));
    };
    return internal::make_process(State::zip({{"", inner}, {"", first_seed}}), type, weight, next);
  });
}

}  // namespace

Factory hadamard_rotated(const Factory& inner, int repeats, int64_t block) {
  if (block < 0 || std::popcount<uint64_t>(block) > 1)
    throw ValueError("the block must be a power of two, or zero for none, got {}", block);
  return rotated(hadamard(block), inner, repeats);
}

Factory fourier_rotated(const Factory& inner, int repeats) {
  return rotated(fourier(), inner, repeats);
}

AggregatorDef hadamard_def() {
  return {.declaration =
              {"hadamard",
               "Rotates at random, in blocks of that many elements, so that quantising loses less. "
               "With `block = 0` a tensor is one block, padded to a power of two",
               {declared::integer("repeats", 1).within(1, kMostRepeats),
                declared::integer("block", 4096).within(0)}},
          .default_inner = "quantize",
          .make = [](const declared::Values& values, const Factory& inner) {
            return hadamard_rotated(inner, static_cast<int>(values.integer("repeats")),
                                    values.integer("block"));
          }};
}

}  // namespace hansa::aggregators
