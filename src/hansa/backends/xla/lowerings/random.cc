// Random ops, each at the place in a stream of Philox where its native kernel draws.
#include "hansa/backends/xla/lowerings/arrays.h"
#include "hansa/backends/xla/lowerings/distributions.h"
#include "hansa/ops/distributions.h"

namespace hansa::xla {
namespace {

using enum DType;

constexpr auto kBlocksPerElement = static_cast<double>(internal::kBlocksPerElement);

Val word(const Use& use, uint64_t value) { return use.builder().constant(Tensor::scalar(value)); }

/// What an op draws, whichever way it is seeded.
struct Distribution {
  Val (*draw)(const Stream&, Use&);
  /// The blocks by which a stateful op moves on.
  Val (*blocks)(const Use&) = [](const Use& use) {
    return use.builder().size(product(use.output_dims()), kUInt64) * kBlocksPerElement;
  };
};

template <Val (*kDraw)(const Stream&, DType, const Dims&)>
Distribution of_shape() {
  return {[](const Stream& stream, Use& use) {
    return kDraw(stream, use.output_dtype(), use.output_dims());
  }};
}

Distribution between() {
  return {[](const Stream& stream, Use& use) {
    const Val low = use[use.input_count() - 2];
    const Val high = use[use.input_count() - 1];
    Val drawn = draw_between(stream, low, high, use.output_dims());
    use.require((low < high) | equal(use.builder().size(product(drawn.dims), kInt64), 0));
    return drawn;
  }};
}

Distribution classes() {
  return {[](const Stream& stream, Use& use) {
            return draw_classes(stream, use[0], use.output_dtype(), use.output_dims());
          },
          [](const Use& use) {
            const Dims dims = use.output_dims();
            const Dim words = dims[0] * ((dims[1].fixed() + 3) / 4 * 4 * 2);
            return use.builder().size(words, kUInt64) * kBlocksPerElement;
          }};
}

Distribution shuffled() {
  return {[](const Stream& stream, Use& use) { return draw_shuffled(stream, use[0]); },
          [](const Use& use) {
            if (product(use[0].dims).bound <= 1) return word(use, 0);
            return (use.builder().size(use[0].dims[0], kUInt64) + 2) / 4;
          }};
}

using Draw = std::function<Val(Use&)>;

Draw stateful(const Distribution& distribution) {
  return [distribution](Use& use) {
    const int64_t seed = use.attr<int64_t>("seed");
    const int64_t seed2 = use.attr<int64_t>("seed2");
    if (seed == 0 && seed2 == 0)
      return distribution.draw({use.random_key(), word(use, 0), word(use, 0)}, use);
    return distribution.draw(
        {word(use, seed), word(use, seed2), use.advance(distribution.blocks(use))}, use);
  };
}

/// The stream that a stateless op makes of its two seeds.
Stream scrambled(const Use& use, size_t input) {
  const Val seeds = bitcast(convert(use[input], kInt64), kUInt64);
  const Vals mix =
      Stream{word(use, internal::kScramblingKey), item(seeds, 1), item(seeds, 0)}.block();
  return {join_words(mix[1], mix[0]), join_words(mix[3], mix[2]), word(use, 0)};
}

Draw seeded(const Distribution& distribution, size_t seed = 1) {
  return [=](Use& use) { return distribution.draw(scrambled(use, seed), use); };
}

void require_philox(Use& use, const Val& algorithm) {
  use.require(equal(algorithm, internal::kPhilox) | equal(algorithm, internal::kAutomatic));
}

Draw keyed(const Distribution& distribution) {
  return [distribution](Use& use) {
    require_philox(use, use[3]);
    return distribution.draw({item(use[1], 0), item(use[2], 1), item(use[2], 0)}, use);
  };
}

Val philox_number(const Use& use) { return use.builder().scalar(kInt32, internal::kPhilox); }

Vals lower_key_counter(Use& use) {
  const Stream stream = scrambled(use, 0);
  Vals results = {stack({stream.key}, 0), stack({stream.low, stream.high}, 0)};
  results.resize(use.output_count(), philox_number(use));
  return results;
}

/// The variable holds the two halves of the counter, and then the key.
Val lower_read_and_skip(Use& use) {
  const Val state = use.read(0);
  if (state.dtype != kInt64 || state.rank() != 1 || state.dims[0].fixed() < 3)
    throw Unlowerable("a generator's state is three integers");
  if (product(use[1].dims) != 1 || product(use[2].dims) != 1)
    throw Unlowerable("the algorithm and the step must be single numbers");
  require_philox(use, use[1]);
  const Val words = bitcast(state, kUInt64);
  const Stream next = Stream{item(words, 2), item(words, 1), item(words, 0)}.skipped(
      reshape(use[2], {}) * kBlocksPerElement);
  const Val counter = bitcast(stack({next.low, next.high}, 0), kInt64);
  use.write(0, concatenate({counter, slice_axis(state, 0, 2, state.dims[0] - 2)}, 0));
  return slice_axis(state, 0, 0, 3);
}

}  // namespace

// Timestamp and HansaAddNoise have no lowering. Their graphs run on the host, which alone has a
// clock and a secret source of noise.
void add_random_lowerings(Lowerings& table) {
  const auto add_stateless = [&](const std::string& name, const Distribution& distribution) {
    table.add("Stateless" + name, seeded(distribution));
    table.add("Stateless" + name + "V2", keyed(distribution));
  };
  add_stateless("RandomUniform", of_shape<draw_uniform>());
  add_stateless("RandomNormal", of_shape<draw_normal>());
  add_stateless("TruncatedNormal", of_shape<draw_truncated_normal>());
  add_stateless("RandomUniformFullInt", of_shape<draw_bits>());
  add_stateless("RandomUniformInt", between());
  table.add("StatelessShuffle", keyed(shuffled()));
  table.add("StatelessMultinomial", seeded(classes(), 2));

  table.add("RandomUniform", stateful(of_shape<draw_uniform>()));
  table.add("RandomStandardNormal", stateful(of_shape<draw_normal>()));
  table.add("TruncatedNormal", stateful(of_shape<draw_truncated_normal>()));
  table.add("RandomUniformInt", stateful(between()));
  table.add("RandomShuffle", stateful(shuffled()));
  table.add("Multinomial", stateful(classes()));

  table.add("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", lower_key_counter);
  table.add("StatelessRandomGetAlg", philox_number);
  table.add("RngReadAndSkip", lower_read_and_skip);
}

}  // namespace hansa::xla
