#include "hansa/program/settings/privacy_settings.h"

#include "hansa/privacy/limits.h"

namespace hansa::program {
namespace {

using Kind = PrivacySettings::Mechanism;

double read_number(const Setting& setting, double least, double most) {
  const double value = setting.number();
  if (value < least || value > most)
    setting.fail(fmt::format("expected from {:g} to {:g}, got {}", least, most, value));
  return value;
}

double read_positive(const Setting& setting) {
  const double value = setting.number();
  if (value <= 0) setting.fail(fmt::format("expected above 0, got {}", value));
  return value;
}

void read_adaptive_clip(const Setting& table, PrivacySettings& settings) {
  if (settings.mechanism != Kind::kAdaptive) {
    for (const char* key : {"target_quantile", "clip_learning_rate", "clipped_count_stddev"}) {
      if (const Setting* entry = table.find(key))
        entry->fail("this is for an adaptive clip; set privacy.mechanism = \"adaptive\"");
    }
    return;
  }
  privacy::AdaptiveClip& clip = settings.adaptive;
  clip.target_quantile = read_number(table.get("target_quantile", clip.target_quantile), 0, 1);
  clip.learning_rate = read_number(table.get("clip_learning_rate", clip.learning_rate), 0, 100);
  if (const Setting* stddev = table.find("clipped_count_stddev"))
    clip.count_stddev = read_positive(*stddev);
}

}  // namespace

Sampling read_sampling(const Setting& name) {
  return static_cast<Sampling>(name.choice({"uniform", "poisson", "cyclic", "chosen"}));
}

PrivacySettings read_privacy_settings(const Setting& table) {
  table.allow_keys({"mechanism", "clip_norm", "noise_multiplier", "target_epsilon", "delta",
                    "accountant", "seed", "target_quantile", "clip_learning_rate",
                    "clipped_count_stddev", "diagnostics"});
  PrivacySettings settings{.place = table.place()};
  settings.mechanism = static_cast<Kind>(
      table.get("mechanism", "gaussian").choice({"gaussian", "adaptive", "tree"}));
  settings.clip_norm = read_number(settings.mechanism == Kind::kAdaptive
                                       ? table.get("clip_norm", settings.adaptive.initial_clip)
                                       : table["clip_norm"],
                                   limits::kLeastClipNorm, limits::kClipNorm);

  const Setting* multiplier = table.find("noise_multiplier");
  const Setting* epsilon = table.find("target_epsilon");
  if ((multiplier == nullptr) == (epsilon == nullptr))
    table.fail("expected exactly one of noise_multiplier and target_epsilon");
  if (multiplier != nullptr)
    settings.noise_multiplier = read_number(*multiplier, 0, limits::kNoiseMultiplier);
  if (epsilon != nullptr) settings.target_epsilon = read_positive(*epsilon);

  const Setting delta = table.get("delta", settings.delta);
  settings.delta = delta.number();
  if (settings.delta <= 0 || settings.delta >= 1)
    delta.fail(fmt::format("expected above 0 and below 1, got {}", settings.delta));
  settings.accounting =
      static_cast<privacy::Accounting>(table.get("accountant", "rdp").choice({"rdp", "pld"}));
  if (const Setting* seed = table.find("seed")) settings.seed = seed->integer(0);
  if (const Setting* diagnostics = table.find("diagnostics"))
    settings.diagnostics = diagnostics->boolean();
  read_adaptive_clip(table, settings);
  return settings;
}

void check_clients_are_independent(const Setting& data) {
  if (data.find("public_encoding") != nullptr) return;
  if (const Setting* standardize = data.find("standardize");
      standardize && standardize->boolean()) {
    standardize->fail(
        "the means and deviations of all clients' data would bypass the privacy noise; scale the "
        "data by constants instead, such as divide_by, or take them from a public_encoding");
  }
  const Setting* missing = data.find("missing");
  if (missing != nullptr && (missing->text() == "mean" || missing->text() == "median")) {
    missing->fail(
        fmt::format("the {} of all clients' data would bypass the privacy noise; use \"zero\" or "
                    "\"drop\", or take it from a public_encoding",
                    missing->text()));
  }
}

}  // namespace hansa::program
