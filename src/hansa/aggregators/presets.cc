#include "hansa/aggregators/presets.h"

#include <numbers>

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/clipping.h"
#include "hansa/aggregators/encoded.h"
#include "hansa/aggregators/secure.h"

namespace hansa::aggregators {
namespace {

Factory count_sum(bool secure) { return secure ? secure_sum(1, 0) : flag_sum(); }

EstimationProcess estimate(QuantileOptions options, bool secure) {
  if (secure) options.vote_sum = secure_sum(1.0);
  return quantile_estimation(options);
}

Factory preset_mean(const PresetOptions& options, const Factory& value_sum, bool secure) {
  Factory factory = unweighted_mean(value_sum, count_sum(secure));
  if (options.weighted) factory = secure ? secure_mean(value_sum) : mean({value_sum});
  if (options.measure) factory = options.measure(factory);
  if (factory.weighted != options.weighted) {
    throw TypeError("the function that adds measurements must give {} aggregator",
                    options.weighted ? "a weighted" : "an unweighted");
  }
  if (options.clipping) factory = adaptive_clipping(factory, secure);
  return options.zeroing ? adaptive_zeroing(factory, secure) : factory;
}

AggregatorDef preset_def(const char* name, const char* summary,
                         Factory (*make)(const PresetOptions&)) {
  return {.declaration = {name,
                          summary,
                          {declared::flag("zeroing", true), declared::flag("clipping", true)}},
          .make = [make](const declared::Values& values, const Factory&) {
            return make({.zeroing = values.flag("zeroing"), .clipping = values.flag("clipping")});
          }};
}

}  // namespace

QuantileOptions zeroing_quantile() {
  return {.initial_estimate = 10,
          .target_quantile = 0.98,
          .learning_rate = std::numbers::ln10,
          .multiplier = 2,
          .increment = 1};
}

QuantileOptions clipping_quantile() {
  return {.initial_estimate = 1, .target_quantile = 0.8, .learning_rate = 0.2};
}

QuantileOptions secure_bound_quantile() {
  return {.initial_estimate = 50,
          .target_quantile = 0.95,
          .learning_rate = 1,
          .multiplier = 2,
          .vote_sum = secure_sum(1.0)};
}

Factory adaptive_zeroing(const Factory& inner, bool secure) {
  return zeroing(estimate(zeroing_quantile(), secure), inner, Norm::kMaximum, count_sum(secure));
}

Factory adaptive_clipping(const Factory& inner, bool secure) {
  return clipping(estimate(clipping_quantile(), secure), inner, count_sum(secure));
}

Factory secure_mean(const Factory& value_sum) {
  constexpr double kLargest = 0x1p20 - 1;
  return mean({.value_sum = value_sum,
               .weight_sum = secure_sum(kLargest, 0.0),
               .largest_weight = kLargest});
}

Factory robust_aggregator(const PresetOptions& options) {
  return preset_mean(options, sum(), false);
}

Factory compression_aggregator(const PresetOptions& options) {
  return preset_mean(options, encoded_sum(quantize(8), 20'000), false);
}

Factory secure_aggregator(const PresetOptions& options) {
  return preset_mean(options, secure_sum(quantile_estimation(secure_bound_quantile())), true);
}

AggregatorDef secure_sum_def() {
  return {
      .declaration =
          {"secure_sum",
           "The mean, by [secure sums](#secure-sums). The bound is on each element of the update "
           "times its weight, and is estimated if absent. A weight above 2^20 - 1 counts as that",
           {declared::number("bound").or_absent(),
            declared::integer("bits", SecureSumOptions().bits).within(1, 32),
            declared::integer("most_clients").within(1).or_absent()}},
      .make = [](const declared::Values& values, const Factory&) {
        SecureSumOptions options{.bits = static_cast<int>(values.integer("bits"))};
        if (values.has("most_clients")) options.most_clients = values.integer("most_clients");
        const SecureBound bound = values.has("bound")
                                      ? SecureBound(values.number("bound"))
                                      : quantile_estimation(secure_bound_quantile());
        return secure_mean(secure_sum(bound, std::nullopt, options));
      }};
}

AggregatorDef robust_aggregator_def() {
  return preset_def("robust_aggregator",
                    "TFF's: `adaptive_zero` around `adaptive_clip` around the mean",
                    robust_aggregator);
}

AggregatorDef compression_aggregator_def() {
  return preset_def("compression_aggregator",
                    "`robust_aggregator`, with 8 bits for tensors above 20,000 elements",
                    compression_aggregator);
}

AggregatorDef secure_aggregator_def() {
  return preset_def("secure_aggregator", "`robust_aggregator`, with every sum secure",
                    secure_aggregator);
}

}  // namespace hansa::aggregators
