#include "hansa/program/analysis.h"

#include "hansa/analytics/analytics.h"
#include "hansa/privacy/accountant.h"
#include "hansa/program/column_values.h"
#include "hansa/program/settings/data_settings.h"
#include "hansa/program/settings/kinds.h"
#include "hansa/program/settings/privacy_settings.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {
namespace {

struct Analysis {
  Computation computation;
  double noise_multiplier;
  double epsilon;
  double delta;
};

using Build = std::function<Computation(const analytics::Contribution&, double spare_delta)>;

std::optional<int64_t> optional_integer(const Setting& table, std::string_view key, int64_t least) {
  const Setting* entry = table.find(key);
  return entry != nullptr ? std::optional(entry->integer(least)) : std::nullopt;
}

/// `noise_share` is the part of delta that the noise may spend. `build` is given the rest.
Analysis with_noise(const Setting& table, const Build& build, double noise_share = 1) {
  const Setting* target = table.find("target_epsilon");
  if (target != nullptr && table.find("noise_multiplier") != nullptr)
    table.fail("expected at most one of noise_multiplier and target_epsilon");
  const double wanted = target != nullptr ? target->number() : 0;
  const Setting delta_setting = table.get("delta", 1e-5);
  const double delta = delta_setting.number();
  if (delta <= 0 || delta >= 1)
    delta_setting.fail(fmt::format("expected above 0 and below 1, got {}", delta));
  analytics::Contribution contribution{optional_integer(table, "max_per_client", 1),
                                       table.get("noise_multiplier", 0.0).number(),
                                       optional_integer(table, "seed", 0)};
  return with_context(
      [&] { return table.place(); },
      [&]() -> Analysis {
        double& multiplier = contribution.noise_multiplier;
        constexpr auto kExact = privacy::Accounting::kPld;
        if (target != nullptr)
          multiplier = privacy::noise_multiplier_for({}, wanted, noise_share * delta, 1, kExact);
        return {build(contribution, (1 - noise_share) * delta), multiplier,
                privacy::Accountant({multiplier}, noise_share * delta, kExact).epsilon(1), delta};
      });
}

analytics::Bins read_bins(const Setting& table, int64_t count) {
  return {table["lower"].number(), table["upper"].number(), table.get("bins", count).integer(1)};
}

Analysis read_histogram(const Setting& table) {
  return with_noise(table, [bins = read_bins(table, 10)](const auto& contribution, double) {
    return analytics::build_histogram(bins, contribution);
  });
}

Analysis read_quantiles(const Setting& table) {
  std::vector<double> quantiles;
  for (const Setting& item : table["quantiles"].items()) quantiles.push_back(item.number());
  return with_noise(table, [&, bins = read_bins(table, 256)](const auto& contribution, double) {
    return analytics::build_quantiles(quantiles, bins, contribution);
  });
}

Analysis read_count_distinct(const Setting& table) {
  const bool secure = table.get("secure_sum", false).boolean();
  return with_noise(table, [&](const auto& contribution, double) {
    return analytics::build_count_distinct(contribution, secure);
  });
}

Analysis read_heavy_hitters(const Setting& table) {
  analytics::HeavyHittersOptions options{
      .capacity = table.get("capacity", 10'000).integer(1),
      .string_max_bytes = table.get("string_max_bytes", 32).integer(1),
      .multi_contribution = table.get("multi_contribution", false).boolean(),
      .k_anonymity = table.get("k_anonymity", 1).integer(1),
      .max_heavy_hitters = optional_integer(table, "max_heavy_hitters", 1)};
  if (table.get("secure_sum", false).boolean()) options.secure_sum_bitwidth = 32;
  const auto build = [&](const analytics::Contribution& contribution, double spare_delta) {
    options.threshold_delta = spare_delta;
    return analytics::build_heavy_hitters(options, contribution);
  };
  return with_noise(table, build, 0.5);
}

Analysis read_analysis(const Setting& table) {
  std::vector<Kind<Analysis>> kinds = {
      {"histogram", {"lower", "upper", "bins"}, read_histogram},
      {"quantiles", {"quantiles", "lower", "upper", "bins"}, read_quantiles},
      {"count_distinct", {"secure_sum"}, read_count_distinct},
      {"heavy_hitters",
       {"capacity", "string_max_bytes", "multi_contribution", "k_anonymity", "max_heavy_hitters",
        "secure_sum"},
       read_heavy_hitters}};
  for (Kind<Analysis>& kind : kinds) {
    kind.keys.insert(kind.keys.end(), {"column", "max_per_client", "noise_multiplier",
                                       "target_epsilon", "delta", "seed"});
  }
  return read_kind(table, kinds);
}

}  // namespace

Value analyze(Setting top, int threads) {
  if (top["data"].find("test_fraction") == nullptr) {
    const Setting::Origin origin = top["data"].origin();
    top.assign("data.test_fraction", origin,
               [&](const std::string& key) { return Setting(key, origin, 0.0); });
  }
  const Setting& table = top["analytics"];
  const Analysis analysis = read_analysis(table);
  const bool is_private = analysis.noise_multiplier > 0;
  if (top.find("privacy") != nullptr && !is_private && table.find("noise_multiplier") == nullptr) {
    table.fail(
        "[privacy] covers only training; give this table a target_epsilon of its own, or say "
        "noise_multiplier = 0");
  }
  if (is_private) check_clients_are_independent(top["data"]);

  const auto seed = static_cast<uint64_t>(top.get("seed", 0).integer(0));
  const data::Federation data = read_data_alone(top);
  const Setting* column = table.find("column");
  const std::optional name = column != nullptr ? std::optional(column->text()) : std::nullopt;
  const DType dtype = analysis.computation.type().parameter()->member().element().dtype();
  const Value clients = with_context([&] { return (column != nullptr ? *column : table).place(); },
                                     [&] { return column_values(data, name, dtype); });
  const Value result =
      Runtime({.threads = threads, .seed = seed}).run(analysis.computation, clients);

  std::vector<std::pair<std::string, Value>> fields;
  for (size_t i = 0; i < result.size(); ++i) {
    // The count of clients gets no noise.
    if (result.name(i) == "round_timestamp" || (is_private && result.name(i) == "clients"))
      continue;
    fields.emplace_back(result.name(i), result[i]);
  }
  if (is_private) {
    fields.insert(fields.end(), {{"noise_multiplier", analysis.noise_multiplier},
                                 {"epsilon", analysis.epsilon},
                                 {"delta", analysis.delta}});
  }
  return Value::structure(std::move(fields));
}

}  // namespace hansa::program
