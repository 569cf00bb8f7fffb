#include "hansa/learning/schedule_defs.h"

namespace hansa::learning {
namespace {

using declared::Values;

ScheduleDef warmed_up(ScheduleDef def) {
  def.declaration.parameters.push_back(declared::integer("warmup_rounds", 0).within(0));
  def.make = [make = def.make](double rate, const Values& values) {
    const int64_t rounds = values.integer("warmup_rounds");
    return rounds == 0 ? make(rate, values) : with_warmup(make(rate, values), rounds);
  };
  return def;
}

declared::Parameter every() { return declared::integer("every", 1).within(1); }

}  // namespace

const std::vector<ScheduleDef>& schedule_defs() {
  static const std::vector<ScheduleDef> defs = {
      warmed_up(
          {{"constant", "1", {}}, [](double rate, const Values&) { return constant_rate(rate); }}),
      warmed_up(
          {{"exponential", "`decay ^ floor(r / every)`", {declared::number("decay"), every()}},
           [](double rate, const Values& values) {
             return exponential_decay(rate, values.number("decay"), values.integer("every"));
           }}),
      warmed_up({{"cosine",
                  "Half a cosine from 1 to `final_fraction`, which holds from `rounds` on",
                  {declared::integer("rounds").within(1), declared::number("final_fraction", 0)}},
                 [](double rate, const Values& values) {
                   return cosine_decay(rate, values.integer("rounds"),
                                       values.number("final_fraction"));
                 }}),
      warmed_up({{"inverse_sqrt", "`1 / sqrt(1 + r / every)`", {every()}},
                 [](double rate, const Values& values) {
                   return inverse_sqrt_decay(rate, values.integer("every"));
                 }}),
  };
  return defs;
}

}  // namespace hansa::learning
