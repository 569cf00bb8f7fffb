// Random ops, and where each finds its place in a stream of Philox, as TensorFlow does.
#include <atomic>
#include <chrono>

#include "hansa/ops/distributions.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/variable.h"

namespace hansa::internal {
namespace {

/// What an op draws, whichever way it is seeded. Its first input gives the shape, or the data.
struct Distribution {
  void (*infer)(const OpCall&);
  void (*draw)(Philox, const KernelContext&);
  std::vector<int> value_inputs;
  /// The blocks by which a stateful op moves on.
  uint64_t (*blocks)(const KernelContext&) = [](const KernelContext& c) -> uint64_t {
    return kBlocksPerElement * c.output().size();
  };
};

void infer_drawn(const OpCall& call) { call.outputs[0].shape = call.spelled_shape(0); }

template <void (*kDraw)(Philox, Tensor&)>
Distribution of_shape() {
  return {
      infer_drawn, [](Philox philox, const KernelContext& c) { kDraw(philox, c.output()); }, {0}};
}

/// The bounds are the last two inputs.
Distribution between() {
  return {[](const OpCall& call) {
            infer_drawn(call);
            call.shape_of_rank(call.inputs.size() - 2, 0);
            call.shape_of_rank(call.inputs.size() - 1, 0);
          },
          [](Philox philox, const KernelContext& c) {
            draw_between(philox, c.input(c.inputs.size() - 2), *c.inputs.back(), c.output());
          },
          {0}};
}

void infer_classes(const OpCall& call) {
  const Shape logits = call.shape_of_rank(0, 2);
  const std::optional<int64_t> samples = scalar_integer(call, 1);
  if (logits[1] == 0) throw ValueError("the logits have no class: their shape is {}", logits);
  if (samples && *samples < 0) throw ValueError("cannot draw {} samples", *samples);
  call.outputs[0].shape = {logits[0], samples.value_or(kUnknown)};
}

Distribution classes() {
  return {
      infer_classes,
      [](Philox philox, const KernelContext& c) { draw_classes(philox, c.input(0), c.output()); },
      {1},
      [](const KernelContext& c) -> uint64_t {
        const Shape& shape = c.output().shape();
        // Each sample takes a float64, which is two words.
        return kBlocksPerElement * 2 * shape[0] * ((shape[1] + 3) / 4 * 4);
      }};
}

Distribution shuffled() {
  return {
      [](const OpCall& call) { call.outputs[0].shape = call.shape(0); },
      [](Philox philox, const KernelContext& c) { draw_shuffled(philox, c.input(0), c.output()); },
      {},
      [](const KernelContext& c) -> uint64_t {
        return c.input(0).size() <= 1 ? 0 : (c.input(0).shape()[0] + 2) / 4;
      }};
}

/// How far a seeded node has drawn in this call.
struct DrawnBlocks : Opaque {
  std::atomic<uint64_t> count = 0;
};

/// A node with a seed of its own restarts on each call, and goes on from use to use within one,
/// from the init op's run to the main one too.
Philox generator(const KernelContext& c, uint64_t seed, uint64_t seed2, uint64_t blocks) {
  if (seed == 0 && seed2 == 0) return Philox(derive_key(c.invocation->random_key, c.node_key));
  const Handle drawn = c.resources()->find_or_create(
      fmt::format("random:{}", c.node_key >> 1), [] { return std::make_shared<DrawnBlocks>(); });
  return Philox(seed, seed2, static_cast<DrawnBlocks&>(*drawn).count.fetch_add(blocks));
}

OpDef stateful_op(const Distribution& distribution, Attrs defaults = {}) {
  defaults.insert({{"seed", 0}, {"seed2", 0}});
  return {.defaults = std::move(defaults),
          .stateful = true,
          .value_inputs = distribution.value_inputs,
          .infer = distribution.infer,
          .prepare = [distribution](const OpCall& call) -> Kernel {
            return {[draw = distribution.draw, blocks = distribution.blocks,
                     seed = call.attr<int64_t>("seed"), seed2 = call.attr<int64_t>("seed2")](
                        const KernelContext& c) { draw(generator(c, seed, seed2, blocks(c)), c); }};
          }};
}

/// The key, and the high half of the counter, that a stateless op makes of its two seeds.
std::pair<uint64_t, uint64_t> scramble(const Tensor& seed) {
  const std::vector<int64_t> seeds = seed.to_integers();
  const Philox::Block mix = Philox(kScramblingKey, seeds[1], seeds[0]).next();
  return {uint64_t{mix[1]} << 32 | mix[0], uint64_t{mix[3]} << 32 | mix[2]};
}

void check_seed(const OpCall& call, size_t input) {
  if (is_integer(call.dtype(input)) && call.shape(input).merge({2})) return;
  throw ValueError("a seed is two integers, got {}", call.inputs[input].spec());
}

OpDef seeded_op(const Distribution& distribution, Attrs defaults, size_t seed = 1) {
  return {.defaults = std::move(defaults),
          .value_inputs = distribution.value_inputs,
          .infer =
              [infer = distribution.infer, seed](const OpCall& call) {
                check_seed(call, seed);
                infer(call);
              },
          .prepare = [draw = distribution.draw, seed](const OpCall&) -> Kernel {
            return {[=](const KernelContext& c) {
              const auto [key, counter] = scramble(c.input(seed));
              draw(Philox(key, counter), c);
            }};
          }};
}

void check_key(const OpCall& call) {
  const int64_t words = call.shape_of_rank(2, 1)[0];
  if (!call.shape(1).merge({1}) || (words != kUnknown && words < 2)) {
    throw ValueError("expected a key of shape [1] and a counter of shape [2], got {} and {}",
                     call.shape(1), call.shape(2));
  }
  call.shape_of_rank(3, 0);
}

void check_algorithm(int32_t algorithm) {
  if (algorithm == kPhilox || algorithm == kAutomatic) return;
  throw ExecutionError("the algorithm must be {} (Philox), got {}", kPhilox, algorithm);
}

OpDef keyed_op(const Distribution& distribution, Attrs defaults = {}) {
  return {.defaults = std::move(defaults),
          .value_inputs = distribution.value_inputs,
          .infer =
              [infer = distribution.infer](const OpCall& call) {
                check_key(call);
                infer(call);
              },
          .prepare = [draw = distribution.draw](const OpCall&) -> Kernel {
            return {[draw](const KernelContext& c) {
              check_algorithm(*c.in<int32_t>(3));
              draw(Philox(*c.in<uint64_t>(1), c.in<uint64_t>(2)[1], c.in<uint64_t>(2)[0]), c);
            }};
          }};
}

void infer_key_counter(const OpCall& call) {
  check_seed(call, 0);
  call.outputs[0].shape = {1};
  call.outputs[1].shape = {2};
  if (call.outputs.size() > 2) call.outputs[2].shape = {};
}

void make_key_counter(const KernelContext& c) {
  c.out<uint64_t>(1)[0] = 0;
  std::tie(c.out<uint64_t>(0)[0], c.out<uint64_t>(1)[1]) = scramble(c.input(0));
  if (c.outputs.size() > 2) *c.out<int32_t>(2) = kPhilox;
}

/// A `tf.random.Generator` keeps the two halves of its counter, and then its key, in a variable.
void read_and_skip(const KernelContext& c) {
  check_algorithm(c.input(1).item<int32_t>());
  const uint64_t blocks = kBlocksPerElement * c.input(2).item<uint64_t>();
  to_variable(c.input(0)).update(DType::kInt64, [&](Tensor& state) {
    if (state.rank() != 1 || state.size() < 3)
      throw ExecutionError("a generator's state is three integers, got {}", state.spec());
    copy_elements(state, 0, c.output(), 0, 3);
    auto* counter = static_cast<uint64_t*>(state.mutable_raw());
    if (__builtin_add_overflow(counter[0], blocks, counter)) ++counter[1];
  });
}

void timestamp(const KernelContext& c) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  *c.out<double>() = std::chrono::duration<double>(now).count();
}

std::function<Kernel(const OpCall&)> always(void (*run)(const KernelContext&)) {
  return [run](const OpCall&) { return Kernel{run}; };
}

}  // namespace

void register_random_ops(OpRegistry& ops) {
  const std::string_view key = "key: uint64, counter: uint64, alg: int32";
  const auto add_stateless = [&](std::string_view name, const Distribution& distribution,
                                 const Attrs& defaults, std::string_view bounds = "") {
    ops.add(fmt::format("Stateless{}(shape: T, seed: Tseed{}) -> (output: dtype)", name, bounds),
            seeded_op(distribution, defaults));
    ops.add(fmt::format("Stateless{}V2(shape: Tshape, {}{}) -> (output: dtype)", name, key, bounds),
            keyed_op(distribution, defaults));
  };
  const Attrs floats = {{"dtype", DType::kFloat32}};
  add_stateless("RandomUniform", of_shape<draw_uniform>(), floats);
  add_stateless("RandomNormal", of_shape<draw_normal>(), floats);
  add_stateless("TruncatedNormal", of_shape<draw_truncated_normal>(), floats);
  add_stateless("RandomUniformFullInt", of_shape<draw_bits>(), {{"dtype", DType::kUInt64}});
  add_stateless("RandomUniformInt", between(), {}, ", minval: dtype, maxval: dtype");
  ops.add(fmt::format("StatelessShuffle(value: T, {}) -> (output: T)", key), keyed_op(shuffled()));
  const Attrs indices = {{"output_dtype", DType::kInt64}};
  ops.add(
      "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> (output: output_dtype)",
      seeded_op(classes(), indices, 2));

  ops.add("RandomUniform(shape: T) -> (output: dtype)", stateful_op(of_shape<draw_uniform>()));
  ops.add("RandomStandardNormal(shape: T) -> (output: dtype)",
          stateful_op(of_shape<draw_normal>()));
  ops.add("TruncatedNormal(shape: T) -> (output: dtype)",
          stateful_op(of_shape<draw_truncated_normal>()));
  ops.add("RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout)",
          stateful_op(between()));
  ops.add("RandomShuffle(value: T) -> (output: T)", stateful_op(shuffled()));
  ops.add("Multinomial(logits: T, num_samples: int32) -> (output: output_dtype)",
          stateful_op(classes(), indices));

  ops.add("StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64)",
          {.infer = infer_key_counter, .prepare = always(make_key_counter)});
  ops.add(fmt::format("StatelessRandomGetKeyCounterAlg(seed: Tseed) -> ({})", key),
          {.infer = infer_key_counter, .prepare = always(make_key_counter)});
  ops.add("StatelessRandomGetAlg() -> (alg: int32)",
          {.infer = infer_scalar,
           .prepare = always([](const KernelContext& c) { *c.out<int32_t>() = kPhilox; })});
  ops.add("RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> (value: int64)",
          {.stateful = true,
           .infer = [](const OpCall& call) { call.outputs[0].shape = {3}; },
           .prepare = always(read_and_skip)});
  ops.add("Timestamp() -> (ts: float64)",
          {.stateful = true, .infer = infer_scalar, .prepare = always(timestamp)});
}

}  // namespace hansa::internal
