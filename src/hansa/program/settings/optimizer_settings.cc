#include "hansa/program/settings/optimizer_settings.h"

#include "hansa/learning/optimizer_defs.h"
#include "hansa/program/settings/declared_settings.h"
#include "hansa/program/settings/kinds.h"

namespace hansa::program {
namespace {

using learning::OptimizerDef;
using learning::Schedule;

Schedule read_schedule(const Setting& table, double rate) {
  const auto every = [](const Setting& schedule) { return schedule.get("every", 1).integer(1); };
  const std::vector<Kind<Schedule>> kinds = {
      {"constant",
       {"warmup_rounds"},
       [&](const Setting&) { return learning::constant_rate(rate); }},
      {"exponential",
       {"decay", "every", "warmup_rounds"},
       [&](const Setting& schedule) {
         return make_at(schedule, learning::exponential_decay, rate, schedule["decay"].number(),
                        every(schedule));
       }},
      {"cosine",
       {"rounds", "final_fraction", "warmup_rounds"},
       [&](const Setting& schedule) {
         return make_at(schedule, learning::cosine_decay, rate, schedule["rounds"].integer(1),
                        schedule.get("final_fraction", 0.0).number());
       }},
      {"inverse_sqrt",
       {"every", "warmup_rounds"},
       [&](const Setting& schedule) {
         return learning::inverse_sqrt_decay(rate, every(schedule));
       }},
  };
  const Schedule schedule = read_kind(table, kinds, "kind", "constant");
  const int64_t warmup = table.get("warmup_rounds", 0).integer(0);
  return warmup == 0 ? schedule : learning::with_warmup(schedule, warmup);
}

bool has_own_decay(const OptimizerDef& def) {
  return def.declaration.find("weight_decay") != nullptr;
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
  if (const Setting* decay = table.find("weight_decay"); decay && !has_own_decay(def)) {
    settings.optimizer =
        make_at(*decay, learning::with_weight_decay, settings.optimizer, decay->number());
  }
  if (const Setting* norm = table.find("clip_norm")) {
    settings.optimizer =
        make_at(*norm, learning::with_gradient_clipping, settings.optimizer, norm->number());
  }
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
    if (!has_own_decay(def)) keys.emplace_back("weight_decay");
    keys.insert(keys.end(), {"clip_norm", "schedule"});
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
