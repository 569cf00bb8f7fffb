#include "hansa/program/settings/run_settings.h"

#include <limits>

#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

void check_rows_have_a_place(const Setting& top, const RunSettings& settings) {
  const auto check = [&](const char* table, const char* key, const auto& asks) {
    const Setting* setting = top.find(table) != nullptr ? top[table].find(key) : nullptr;
    if (setting != nullptr && asks(*setting)) check_may_tell_of_clients(settings, setting->place());
  };
  check("output", "label_distribution", std::mem_fn(&Setting::boolean));
  check("train", "per_client_metrics", std::mem_fn(&Setting::boolean));
  check("evaluate", "per_client", [](const Setting& when) { return when.text() != "never"; });
}

int64_t read_kept(const Setting& keep) {
  // The second is what a damaged one falls back to.
  if (!std::holds_alternative<std::string>(keep.content())) return keep.integer(2);
  if (keep.text() != "all")
    keep.fail(fmt::format("expected a whole number or \"all\", got {:?}", keep.text()));
  return kAllCheckpoints;
}

}  // namespace

void check_may_tell_of_clients(const RunSettings& settings, std::string_view what) {
  if (!settings.withholds || settings.diagnostics) return;
  throw ValueError(
      "{}: this tells of the private clients, without noise; leave it out, or set "
      "privacy.diagnostics = true to have it in {}",
      what, layout::kDiagnostics);
}

RunSettings read_run_settings(const Setting& top, bool first_defaults) {
  RunSettings settings{.checkpoint_seconds = std::numeric_limits<double>::infinity()};
  const Setting checkpoint = top.get("checkpoint", Setting::Table());
  checkpoint.allow_keys({"every", "seconds", "keep"});
  const Setting* every = checkpoint.find("every");
  if (every != nullptr) settings.checkpoint_every = every->integer(0);
  if (every == nullptr || checkpoint.find("seconds") != nullptr) {
    const Setting seconds = checkpoint.get("seconds", 60);
    settings.checkpoint_seconds = seconds.number();
    if (seconds.number() <= 0) {
      seconds.fail(fmt::format("expected more than 0, got {}", seconds.number()));
    }
  }
  settings.checkpoints_kept = read_kept(checkpoint.get("keep", 2));

  const Setting output = top.get("output", Setting::Table());
  output.allow_keys({"tensorboard", "label_distribution"});
  settings.tensorboard = output.get("tensorboard", true).boolean();
  // It tells of single clients, without noise.
  settings.label_distribution =
      output.get("label_distribution", top.find("privacy") == nullptr).boolean();
  if (const Setting* privacy = top.find("privacy"); privacy != nullptr && !first_defaults) {
    settings.withholds = true;
    settings.diagnostics = privacy->get("diagnostics", false).boolean();
    check_rows_have_a_place(top, settings);
  }
  return settings;
}

}  // namespace hansa::program
