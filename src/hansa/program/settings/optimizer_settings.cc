#include "hansa/program/settings/optimizer_settings.h"

#include "hansa/learning/optimizer_defs.h"
#include "hansa/learning/schedule_defs.h"
#include "hansa/program/settings/declared_settings.h"
#include "hansa/program/settings/kinds.h"

namespace hansa::program {
namespace {

using learning::OptimizerDef;
using learning::Schedule;

Schedule read_schedule(const Setting& table, double rate) {
  std::vector<Kind<Schedule>> kinds;
  for (const learning::ScheduleDef& def : learning::schedule_defs()) {
    kinds.push_back(
        {def.declaration.name, def.declaration.parameter_names(), [&](const Setting& own) {
           return make_at(own, def.make, rate, read_values(own, def.declaration));
         }});
  }
  return read_kind(table, kinds, "kind", "constant");
}

OptimizerSettings read_declared(const Setting& table, const OptimizerDef& def) {
  const declared::Values values = read_values(table, def.declaration);
  // One value is set at a time, so that a refusal names the key that caused it, and its line.
  declared::Values trial = def.declaration.complete({});
  for (const declared::Parameter& parameter : def.declaration.parameters) {
    if (!values.has(parameter.name)) continue;
    trial.by_name[parameter.name] = values.by_name.at(parameter.name);
    make_at(setting_of(table, parameter), def.make, trial);
  }
  OptimizerSettings settings{def.make(values)};
  if (const Setting* schedule = table.find("schedule"))
    settings.schedule = read_schedule(*schedule, values.number("learning_rate"));
  return settings;
}

}  // namespace

OptimizerSettings read_optimizer(const Setting& table, double sgd_rate) {
  std::vector<Kind<OptimizerSettings>> kinds;
  for (OptimizerDef def : learning::optimizer_defs()) {
    if (def.declaration.name == "sgd") def.declaration.parameters.front().fallback = sgd_rate;
    std::vector<std::string> keys = def.declaration.parameter_names();
    keys.emplace_back("schedule");
    kinds.push_back({def.declaration.name, keys,
                     [def](const Setting& own) { return read_declared(own, def); }});
  }
  return read_kind(table, kinds, "kind", "sgd");
}

learning::Optimizer read_unscheduled_optimizer(const Setting& table, double sgd_rate) {
  if (const Setting* schedule = table.find("schedule"))
    schedule->fail("this optimizer's rate is the same in every round; remove the schedule");
  return read_optimizer(table, sgd_rate).optimizer;
}

}  // namespace hansa::program
