#include <cmath>

#include "hansa/analytics/parts.h"
#include "hansa/ops/string_table.h"
#include "hansa/privacy/normal.h"

namespace hansa::analytics {
namespace {

constexpr DType kInt64 = DType::kInt64;

void check_options(const HeavyHittersOptions& options, const Contribution& contribution) {
  using internal::check_count;
  internal::check_contribution(contribution);
  check_count("capacity", options.capacity, 1, limits::kSketchSize);
  check_count("string_max_bytes", options.string_max_bytes, 1, limits::kSketchSize);
  check_count("k_anonymity", options.k_anonymity, 1, INT32_MAX);
  check_count("max_heavy_hitters", options.max_heavy_hitters.value_or(1), 1, INT32_MAX);
  check_count("secure_sum_bitwidth", options.secure_sum_bitwidth.value_or(1), 1, 62);
  check_count("repetitions", options.repetitions, 3, 64);
  if (contribution.noise_multiplier == 0) return;
  if (options.multi_contribution)
    throw ValueError(
        "with noise, a client counts once per string; set multi_contribution to false");
  if (!(options.threshold_delta > 0 && options.threshold_delta < 1))
    throw ValueError("the threshold's delta must be above 0 and below 1, got {}",
                     options.threshold_delta);
}

Attrs layout_of(const HeavyHittersOptions& options) {
  // Decoding needs 1.23 cells per string. With 2, two strings seldom share all of theirs.
  return {{"repetitions", options.repetitions},
          {"part_cells", std::max<int64_t>(100, (2 * options.capacity + 2) / 3)},
          {"max_bytes", options.string_max_bytes},
          {"seed", static_cast<int64_t>(options.hash_seed)}};
}

Symbols encode(const Symbols& data, const HeavyHittersOptions& options,
               std::optional<int64_t> most) {
  const GraphBuilder& graph = data.symbol().graph();
  const auto [strings, counts] = internal::top_strings(
      internal::collect(data, options.multi_contribution ? most : std::nullopt), most,
      options.string_max_bytes);
  const BuiltNode& table = graph.add(
      "HansaIbltEncode", {strings, options.multi_contribution ? counts : ones_like(counts)},
      layout_of(options));
  return Symbols::tuple(
      {graph.constant(Tensor::scalar(int32_t{1})), graph.output(table, 0), graph.output(table, 1)});
}

Traced sum_tables(const Traced& tables, std::optional<int64_t> bitwidth) {
  if (!bitwidth) return federated_sum(tables);
  return federated_zip(Traced::tuple(
      {federated_secure_sum(tables[0], int32_t{1}),
       federated_secure_modular_sum(tables[1], hansa::internal::StringTable::kModulus),
       federated_secure_sum(tables[2], (int64_t{1} << *bitwidth) - 1)}));
}

Symbols decode(const Symbols& sums, const HeavyHittersOptions& options,
               const Contribution& contribution) {
  const GraphBuilder& graph = sums[0].symbol().graph();
  const bool is_noisy = contribution.noise_multiplier > 0;
  Attrs attrs = layout_of(options);
  // One client could decide which of the others' strings are lost, and no noise covers that.
  attrs.emplace("whole", is_noisy);
  const BuiltNode& table = graph.add("HansaIbltDecode", {sums[1], sums[2]}, attrs);
  Symbol clients = graph.output(table, 1);
  Symbol counts = graph.output(table, 2);
  auto least_clients = static_cast<double>(options.k_anonymity);
  if (is_noisy) {
    const auto most = static_cast<double>(*contribution.max_per_client);
    const double deviations = privacy::internal::least_passing([&](double x) {
      return most * privacy::internal::upper_tail(x) <= options.threshold_delta;
    });
    // A string that one client alone has starts from 1, and rounding may add a half.
    const double threshold = 1.5 + deviations * contribution.noise_multiplier * std::sqrt(most);
    least_clients = std::max(least_clients, std::ceil(threshold));
    counts = clients = cast(round(internal::noisy(clients, contribution, std::sqrt(most))), kInt64);
  }
  const Symbol kept = internal::positions_of(clients >= least_clients);
  const Symbol shown =
      minimum(size_of(kept), static_cast<double>(options.max_heavy_hitters.value_or(INT32_MAX)));
  const Symbol order = gather(kept, top_k(gather(counts, kept), shown).indices);
  return {{"clients", sums[0]},
          {"heavy_hitters", gather(graph.output(table, 0), order)},
          {"heavy_hitters_unique_counts", gather(clients, order)},
          {"heavy_hitters_counts", gather(counts, order)},
          {"num_not_decoded", graph.output(table, 3)},
          {"round_timestamp", cast(graph.apply("Timestamp", {}), kInt64)}};
}

}  // namespace

Computation build_heavy_hitters(const HeavyHittersOptions& options,
                                const Contribution& contribution) {
  check_options(options, contribution);
  return internal::one_round(
      internal::batches_of(DType::kString),
      [&](const Symbols& data) { return encode(data, options, contribution.max_per_client); },
      [&](const Traced& tables) { return sum_tables(tables, options.secure_sum_bitwidth); },
      [&](const Symbols& sums) { return decode(sums, options, contribution); });
}

}  // namespace hansa::analytics
