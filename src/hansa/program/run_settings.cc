#include "hansa/program/run_settings.h"

#include <limits>

namespace hansa::program {

RunSettings read_run_settings(const Setting& top) {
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
  // The second is what a damaged one falls back to.
  settings.checkpoints_kept = checkpoint.get("keep", 2).integer(2);

  const Setting output = top.get("output", Setting::Table());
  output.allow_keys({"tensorboard", "label_distribution"});
  settings.tensorboard = output.get("tensorboard", true).boolean();
  // It tells of single clients, without noise.
  settings.label_distribution =
      output.get("label_distribution", top.find("privacy") == nullptr).boolean();

  const Setting* model = top.find("model");
  if (const Setting* weights = model != nullptr ? model->find("initial_weights") : nullptr) {
    weights->path();
    settings.initial_weights = *weights;
  }
  return settings;
}

}  // namespace hansa::program
