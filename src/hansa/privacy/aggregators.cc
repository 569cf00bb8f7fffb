#include "hansa/privacy/aggregators.h"

#include <cmath>
#include <limits>

#include "hansa/aggregators/clipping.h"
#include "hansa/aggregators/noise_flow.h"
#include "hansa/aggregators/parts.h"
#include "hansa/aggregators/presets.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"
#include "hansa/privacy/limits.h"
#include "hansa/privacy/noise.h"
#include "hansa/privacy/noise_tree.h"

namespace hansa::privacy {
namespace {

namespace parts = aggregators::internal;

constexpr double kLargest = std::numeric_limits<float>::max();

void check_range(std::string_view name, double value, double least, double most) {
  if (value >= least && value <= most) return;
  throw ValueError("{} must be from {:g} to {:g}, got {}", name, least, most, value);
}

void check_noise(double noise_multiplier, double clients_per_round) {
  check_range("the noise multiplier", noise_multiplier, 0, limits::kNoiseMultiplier);
  if (clients_per_round > 0 && clients_per_round <= kLargest) return;
  throw ValueError("clients_per_round must be positive and finite, got {}", clients_per_round);
}

/// What tells one private mean from another.
struct Query {
  struct Release {
    Symbols sum;
    Symbols state;
    Symbols metrics;
  };

  double initial_clip;
  /// Whether a client sends `<value,unclipped>`, where that is a half or minus a half.
  bool counts_unclipped = false;
  /// Adds fields to the first state, which is `<l2_norm_clip>`.
  std::function<Symbols(const Symbols& state, const Type& sum)> start;
  /// At the server, from the exact sum of what the clients send to the noisy sum of their values.
  std::function<Release(const Symbols& state, const Symbols& sum)> release;
};

Symbols make_record(const Symbols& value, const Symbol& clip, bool counts_unclipped) {
  // Halves are too coarse for a norm, a sum or noise.
  const Symbols wide = map_leaves(value, parts::widened);
  const Symbol norm = leafwise::norm(wide);
  const Symbol bound = cast(clip, DType::kFloat64);
  const Symbol unclipped = norm <= bound;
  Symbols clipped = leafwise::zero_unless(
      is_finite(norm), leafwise::scale(wide, where(unclipped, scalar_like(norm, 1), bound / norm)));
  if (!counts_unclipped) return clipped;
  return Symbols::tuple({clipped, cast(unclipped, DType::kFloat32) - 0.5});
}

/// The fields of the `measurements` of `sum` that tell nothing of the clients.
Traced public_part(const AggregationProcess& sum, const Traced& measurements) {
  const std::vector<parts::Flow> flows = parts::flows_into(sum.next, "measurements");
  if (std::ranges::none_of(flows, &parts::Flow::is_exact)) return measurements;
  const Type& type = measurements.type().member();
  std::vector<NamedTraced> kept;
  std::span<const parts::Flow> rest = flows;
  for (size_t index = 0; type.is_struct() && index < type.size(); ++index) {
    const std::span<const parts::Flow> own = rest.first(type[index].leaf_count());
    rest = rest.subspan(own.size());
    if (std::ranges::none_of(own, &parts::Flow::is_exact))
      kept.push_back({type.fields()[index].name, measurements[index]});
  }
  return kept.empty() ? nothing_at_server() : federated_zip(Traced::structure(kept));
}

AggregationProcess make_process(const NoiseOptions& noise, const Query& query, const Type& type) {
  parts::check_floating(type, "a private mean's value");
  parts::check_static(type, "a private mean's value");
  if (type.leaf_count() == 0) throw TypeError("a private mean needs a tensor, got {}", type);
  const Computation clip = local_computation(
      Type::tuple({type, DType::kFloat32}), [&](const Symbols& value, const Symbols& bound) {
        return make_record(value, bound, query.counts_unclipped);
      });
  const Type& record = clip.type().result();
  const AggregationProcess sum = noise.record_sum.create(record);
  const Computation start = local_computation([&](const GraphBuilder& graph) {
    const Symbols state{
        {"l2_norm_clip", graph.constant(Tensor::full(DType::kFloat32, {}, query.initial_clip))}};
    return query.start ? query.start(state, record) : state;
  });
  const Type& query_state = start.type().result();

  const Computation release = local_computation(
      Type::tuple({query_state, record}), [&](const Symbols& state, const Symbols& total) {
        const Query::Release noisy = query.release(state, total);
        const Symbols mean =
            map_leaves(noisy.sum, [&](const Symbol& x) { return x / noise.clients_per_round; });
        return Symbols::tuple({noisy.state, parts::cast_leaves(mean, type), noisy.metrics});
      });

  const auto initialize = [&] {
    return federated_zip(
        {{"query_state", federated_eval(start, kServer)}, {"agg_state", sum.initialize()}});
  };
  const auto next = [&](const Traced& state, const Traced& value) {
    const Traced bound = federated_broadcast(state[0]["l2_norm_clip"]);
    const Traced total = sum.next(state[1], federated_map(clip, Traced::tuple({value, bound})));
    const Traced noisy = federated_map(release, Traced::tuple({state[0], total["result"]}));
    return measured_output(
        federated_zip({{"query_state", noisy[0]}, {"agg_state", total["state"]}}), noisy[1],
        federated_zip(
            {{"dp_query_metrics", noisy[2]}, {"dp", public_part(sum, total["measurements"])}}));
  };
  const Type state =
      Type::structure({{"query_state", query_state}, {"agg_state", sum.state_type().member()}});
  return {federated_computation(initialize),
          federated_computation({{"state", at_server(state)}, {"value", at_clients(type)}}, next)};
}

aggregators::Factory private_mean(const NoiseOptions& noise, const Query& query) {
  check_noise(noise.noise_multiplier, noise.clients_per_round);
  check_range("the clip", query.initial_clip, limits::kLeastClipNorm, limits::kClipNorm);
  parts::check_unweighted(noise.record_sum, "the sum inside a private mean");
  const auto make = [=](const Type& type, const std::optional<Type>&) {
    return make_process(noise, query, type);
  };
  return {.make = make, .is_private = true};
}

Symbols with_noise(const Symbols& sum, const Symbol& stddev, std::optional<uint64_t> seed) {
  return map_leaves(sum, [&](const Symbol& x) { return add_noise(x, stddev, seed); });
}

/// The sum of float32 votes, with noise.
aggregators::Factory noisy_votes(double stddev) {
  return {[=](const Type& type, const std::optional<Type>&) {
    const auto next = [&](const parts::Round& round) {
      const Traced noisy = parts::map_local({federated_sum(round.value)}, [&](const Symbol& sum) {
        return add_noise(sum, scalar_like(sum, stddev));
      });
      return measured_output(round.state, noisy, nothing_at_server());
    };
    return parts::make_process(parts::State(stateless_initialize()), type, {}, next);
  }};
}

}  // namespace

aggregators::Factory gaussian_fixed(const NoiseOptions& noise, double clip) {
  const auto release = [=](const Symbols& state, const Symbols& sum) -> Query::Release {
    return {with_noise(sum, noise.noise_multiplier * state["l2_norm_clip"], noise.seed), state};
  };
  return private_mean(noise, {.initial_clip = clip, .release = release});
}

NoiseSplit split_noise(double noise_multiplier, double clients_per_round,
                       std::optional<double> count_stddev) {
  check_noise(noise_multiplier, clients_per_round);
  if (count_stddev) check_range("the noise on the count", *count_stddev, 0, limits::kClipNorm);
  if (noise_multiplier == 0) return {0, count_stddev.value_or(0)};
  const double stddev = count_stddev.value_or(clients_per_round / 20);
  // A client moves the count by a half, so the count's own multiplier is twice its noise.
  const double share = noise_multiplier / (2 * stddev);
  if (share >= 1) {
    throw ValueError(
        "with a noise multiplier of {}, an adaptive clip needs noise above {} on its count of "
        "unclipped clients, but has {}; raise clipped_count_stddev, which by default is "
        "clients_per_round / 20, or lower the multiplier, or fix the clip",
        noise_multiplier, noise_multiplier / 2, stddev);
  }
  return {noise_multiplier / std::sqrt(1 - share * share), stddev};
}

aggregators::Factory gaussian_adaptive(const NoiseOptions& noise, const AdaptiveClip& clip) {
  check_range("the target quantile", clip.target_quantile, 0, 1);
  check_range("the clip's learning rate", clip.learning_rate, 0, kLargest);
  const NoiseSplit split =
      split_noise(noise.noise_multiplier, noise.clients_per_round, clip.count_stddev);
  const auto release = [=](const Symbols& state, const Symbols& sum) -> Query::Release {
    const Symbol& bound = state["l2_norm_clip"];
    const Symbol count = add_noise(sum[1], scalar_like(bound, split.count_stddev), noise.seed);
    const Symbol unclipped = minimum(maximum(count / noise.clients_per_round + 0.5, 0), 1);
    const Symbol moved = bound * exp(clip.learning_rate * (clip.target_quantile - unclipped));
    const Symbol next = minimum(maximum(moved, limits::kLeastClipNorm), limits::kClipNorm);
    return {with_noise(sum[0], split.value_multiplier * bound, noise.seed),
            {{"l2_norm_clip", next}},
            {{"clip", next}}};
  };
  return private_mean(
      noise, {.initial_clip = clip.initial_clip, .counts_unclipped = true, .release = release});
}

aggregators::Factory tree_aggregation(const NoiseOptions& noise, double clip, bool efficient) {
  const auto start = [](const Symbols& state, const Type& sum) {
    const GraphBuilder& graph = state["l2_norm_clip"].symbol().graph();
    return leafwise::with_field(state, "tree", internal::empty_tree(graph, sum));
  };
  const auto release = [=](const Symbols& state, const Symbols& sum) -> Query::Release {
    const Symbol& bound = state["l2_norm_clip"];
    const internal::TreeStep step = internal::grow_tree(
        state["tree"], sum, noise.noise_multiplier * bound, efficient, noise.seed);
    return {step.noisy_sum,
            leafwise::with_field(state, "tree", step.tree),
            {{"tree_agg_dpftrl_clip", bound}}};
  };
  return private_mean(noise, {.initial_clip = clip, .start = start, .release = release});
}

aggregators::Factory dp_aggregator(double noise_multiplier, double clients_per_round,
                                   bool zeroing) {
  if (!zeroing) return gaussian_adaptive({noise_multiplier, clients_per_round});
  // Gaussian mechanisms together cost the sum of their multipliers' inverse squares. The votes take
  // a tenth of what the clip's count leaves.
  const double votes =
      std::sqrt(10) * split_noise(noise_multiplier, clients_per_round).value_multiplier;
  const double share = votes == 0 ? 0 : noise_multiplier / votes;
  const aggregators::Factory mean =
      gaussian_adaptive({noise_multiplier / std::sqrt(1 - share * share), clients_per_round});
  aggregators::QuantileOptions threshold = aggregators::zeroing_quantile();
  // A client moves the votes by a half.
  threshold.vote_sum = noisy_votes(votes / 2);
  threshold.expected_clients = clients_per_round;
  return aggregators::zeroing(aggregators::quantile_estimation(threshold), mean);
}

}  // namespace hansa::privacy
