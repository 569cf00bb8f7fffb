#include "hansa/program/settings/aggregator_settings.h"

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/program/settings/declared_settings.h"
#include "hansa/program/settings/kinds.h"

namespace hansa::program {
namespace {

using aggregators::AggregatorDef;
using aggregators::Factory;
using Step = AggregatorSettings::Step;

/// Each level copies those inside it, and names them all in its types.
constexpr size_t kDeepest = 16;

const AggregatorDef& read_def(const Setting& table) {
  std::vector<Kind<const AggregatorDef*>> kinds;
  for (const AggregatorDef& def : aggregators::aggregator_defs()) {
    std::vector<std::string> keys = def.declaration.parameter_names();
    if (def.default_inner != nullptr) keys.insert(keys.begin(), "inner");
    kinds.push_back({def.declaration.name, keys, [&def](const Setting&) { return &def; }});
  }
  return *read_kind(table, kinds);
}

Step step_of(const Setting& table, const AggregatorDef& def, const declared::Values& values) {
  Step step{
      .kind = def.declaration.name, .place = table.place(), .is_robust_rule = def.is_robust_rule};
  if (def.around_private) step.around_private = std::bind_front(def.around_private, values);
  if (def.is_robust_rule) step.fewest_clients = 1;
  if (def.fewest_clients) step.fewest_clients = static_cast<size_t>(def.fewest_clients(values));
  return step;
}

Factory read_chain(const Setting& setting, std::vector<Step>& steps) {
  if (steps.size() == kDeepest)
    setting.fail(fmt::format("aggregators nest at most {} deep", kDeepest));
  const Setting table = setting.is_table() ? setting
                                           : Setting(setting.key(), setting.origin(),
                                                     Setting::Table{{"kind", setting}});
  const AggregatorDef& def = read_def(table);
  const declared::Values values = read_values(table, def.declaration);
  steps.push_back(step_of(table, def, values));
  const Factory inner = def.default_inner == nullptr
                            ? Factory()
                            : read_chain(table.get("inner", def.default_inner), steps);
  return make_at(table, def.make, values, inner);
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
