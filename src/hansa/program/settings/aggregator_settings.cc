#include "hansa/program/settings/aggregator_settings.h"

#include <array>

#include "hansa/aggregators/clipping.h"
#include "hansa/aggregators/encoded.h"
#include "hansa/aggregators/measurements.h"
#include "hansa/aggregators/presets.h"
#include "hansa/aggregators/robust_rules.h"
#include "hansa/aggregators/secure.h"
#include "hansa/aggregators/transforms.h"
#include "hansa/program/settings/kinds.h"

namespace hansa::program {
namespace {

using aggregators::Encoder;
using aggregators::Factory;
using aggregators::NormBound;
using Step = AggregatorSettings::Step;
using Wrap = std::function<Factory(const Factory&)>;

/// Each level copies those inside it, and names them all in its types.
constexpr size_t kDeepest = 16;
/// A private run keeps the counts of clipping and zeroing among its diagnostics.
constexpr auto kCount = aggregators::PrivateCount::kDiagnostic;

/// What one table says. It either ends the chain, or wraps the table at its key `inner`.
struct Link {
  Factory last;
  Wrap wrap;
  const char* default_inner = "mean";
  Step step;
};

Link ending(Factory factory) { return {.last = std::move(factory)}; }

/// One that has a fixed bound is safe around noise.
Link limiting(const Wrap& wrap, const NormBound& bound) {
  return {.wrap = wrap,
          .step = {.around_private = std::holds_alternative<double>(bound) ? wrap : nullptr}};
}

Link robust_rule(Factory rule, int64_t fewest_clients = 1) {
  return {.last = std::move(rule),
          .step = {.is_robust_rule = true, .fewest_clients = static_cast<size_t>(fewest_clients)}};
}

int read_bits(const Setting& bits, int most) { return static_cast<int>(bits.integer(1, most)); }

EstimationProcess read_estimate(const Setting& table, aggregators::QuantileOptions options) {
  const auto read = [&](const char* key, double& number) {
    number = table.get(key, number).number();
  };
  read("initial_estimate", options.initial_estimate);
  read("target_quantile", options.target_quantile);
  read("learning_rate", options.learning_rate);
  read("multiplier", options.multiplier);
  read("increment", options.increment);
  return make_at(table, aggregators::quantile_estimation, options);
}

Link clip(const NormBound& bound) {
  return limiting(
      [=](const Factory& inner) {
        return aggregators::clipping(bound, inner, aggregators::flag_sum(), kCount);
      },
      bound);
}

Link zero(const Setting& table, const NormBound& bound) {
  using enum aggregators::Norm;
  const auto norm =
      std::array{kMaximum, kL1, kL2}[table.get("order", "max").choice({"max", "l1", "l2"})];
  return limiting(
      [=](const Factory& inner) {
        return aggregators::zeroing(bound, inner, norm, aggregators::flag_sum(), kCount);
      },
      bound);
}

Link encoded(const Setting& table, const Encoder& encoder) {
  return ending(aggregators::encoded_mean(encoder, table.get("threshold", 0).integer(0)));
}

Link read_quantize(const Setting& table) {
  return encoded(table, aggregators::quantize(read_bits(table.get("bits", 8), 16)));
}

Link read_discretize(const Setting& table) {
  return encoded(table, make_at(table, aggregators::discretize, table["step"].number(),
                                read_bits(table.get("bits", 8), 16)));
}

Link read_top_k(const Setting& table) {
  std::optional<Encoder> values;
  if (const Setting* bits = table.find("bits"))
    values = aggregators::quantize(read_bits(*bits, 16));
  return encoded(table,
                 make_at(table, aggregators::keep_top_k, table["fraction"].number(), values));
}

Link read_hadamard(const Setting& table) {
  const auto repeats = static_cast<int>(table.get("repeats", 1).integer(1, 100));
  const int64_t block = table.get("block", 4096).integer(0);
  return {.wrap =
              [=](const Factory& inner) {
                return aggregators::hadamard_rotated(inner, repeats, block);
              },
          .default_inner = "quantize"};
}

Link read_secure_sum(const Setting& table) {
  aggregators::SecureSumOptions options{.bits = read_bits(table.get("bits", 32), 32)};
  if (const Setting* most = table.find("most_clients")) options.most_clients = most->integer(1);
  const Setting* fixed = table.find("bound");
  const aggregators::SecureBound bound =
      fixed != nullptr ? aggregators::SecureBound(fixed->number())
                       : aggregators::quantile_estimation(aggregators::secure_bound_quantile());
  return ending(aggregators::secure_mean(
      make_at(table, aggregators::secure_sum, bound, std::nullopt, options)));
}

Link read_trimmed_mean(const Setting& table) {
  return robust_rule(
      make_at(table, aggregators::trimmed_mean, table.get("fraction", 0.2).number()));
}

Link read_krum(const Setting& table) {
  const int64_t byzantine = table["byzantine"].integer(0, limits::kClients);
  const int64_t selected = table.get("selected", 1).integer(1, limits::kClients);
  return robust_rule(aggregators::krum(byzantine, selected),
                     byzantine + std::max(byzantine + 3, selected));
}

Kind<Link> preset(const char* name, Factory (*make)(const aggregators::PresetOptions&)) {
  return {name, {"zeroing", "clipping"}, [make](const Setting& table) {
            return ending(make({.zeroing = table.get("zeroing", true).boolean(),
                                .clipping = table.get("clipping", true).boolean()}));
          }};
}

std::vector<Kind<Link>> kinds() {
  using Table = const Setting&;
  const std::vector<std::string> adaptive = {"inner",         "initial_estimate", "target_quantile",
                                             "learning_rate", "multiplier",       "increment"};
  std::vector<std::string> adaptive_with_order = adaptive;
  adaptive_with_order.emplace_back("order");
  return {
      {"mean",
       {},
       [](Table) {
         return Link{.last = aggregators::mean(), .step = {.around_private = std::identity()}};
       }},
      {"sum", {}, [](Table) { return ending(aggregators::as_weighted(aggregators::sum())); }},
      {"clip", {"inner", "norm"}, [](Table table) { return clip(table["norm"].number()); }},
      {"zero",
       {"inner", "norm", "order"},
       [](Table table) { return zero(table, table["norm"].number()); }},
      {"adaptive_clip", adaptive,
       [](Table table) { return clip(read_estimate(table, aggregators::clipping_quantile())); }},
      {"adaptive_zero", adaptive_with_order,
       [](Table table) {
         return zero(table, read_estimate(table, aggregators::zeroing_quantile()));
       }},
      {"quantize", {"bits", "threshold"}, read_quantize},
      {"discretize", {"step", "bits", "threshold"}, read_discretize},
      {"top_k", {"fraction", "bits", "threshold"}, read_top_k},
      {"hadamard", {"inner", "repeats", "block"}, read_hadamard},
      {"secure_sum", {"bound", "bits", "most_clients"}, read_secure_sum},
      {"median", {}, [](Table) { return robust_rule(aggregators::median()); }},
      {"trimmed_mean", {"fraction"}, read_trimmed_mean},
      {"krum", {"byzantine", "selected"}, read_krum},
      {"measure",
       {"inner"},
       [](Table) { return Link{.wrap = aggregators::add_debug_measurements}; }},
      preset("robust_aggregator", aggregators::robust_aggregator),
      preset("compression_aggregator", aggregators::compression_aggregator),
      preset("secure_aggregator", aggregators::secure_aggregator),
  };
}

Factory read_chain(const Setting& setting, std::vector<Step>& steps) {
  if (steps.size() == kDeepest)
    setting.fail(fmt::format("aggregators nest at most {} deep", kDeepest));
  const Setting table = setting.is_table() ? setting
                                           : Setting(setting.key(), setting.origin(),
                                                     Setting::Table{{"kind", setting}});
  const Link link = read_kind(table, kinds());
  steps.push_back(link.step);
  steps.back().kind = table["kind"].text();
  steps.back().place = table.place();
  if (!link.wrap) return link.last;
  return make_at(table, link.wrap, read_chain(table.get("inner", link.default_inner), steps));
}

}  // namespace

Factory AggregatorSettings::around_private(const Factory& innermost) const {
  for (const Step& step : steps) {
    if (step.around_private) continue;
    throw ValueError(
        "{}: \"{}\" {}, so the guarantee of [privacy] would not hold; remove it, or keep only "
        "\"clip\" and \"zero\", whose norms are fixed",
        step.place, step.kind,
        step.is_robust_rule ? "is a robust rule, which needs each client's own update"
                            : "does not leave the updates to the noisy sum alone");
  }
  Factory whole = innermost;
  for (size_t left = steps.size(); left-- > 0;) whole = steps[left].around_private(whole);
  return whole;
}

void AggregatorSettings::check_cohort(size_t clients) const {
  for (const Step& step : steps) {
    if (clients >= step.fewest_clients) continue;
    throw ValueError(
        "{}: \"{}\" needs at least {} clients in a round, but there are {}; raise "
        "train.clients_per_round",
        step.place, step.kind, step.fewest_clients, clients);
  }
}

AggregatorSettings read_aggregator(const Setting& setting) {
  AggregatorSettings settings;
  settings.factory = read_chain(setting, settings.steps);
  return settings;
}

}  // namespace hansa::program
