#include "hansa/program/settings/optimizer_settings.h"

#include "hansa/program/settings/kinds.h"

namespace hansa::program {
namespace {

using learning::Optimizer;
using learning::Schedule;
using Numbers = std::vector<double>;

struct Recipe {
  std::string name;
  /// The keys and their defaults, the learning rate first.
  std::vector<std::pair<std::string, double>> keys;
  Optimizer (*make)(const Numbers& values);
};

std::vector<Recipe> recipes(double sgd_rate) {
  using namespace learning;
  const AdamOptions a;
  const YogiOptions y;
  return {
      {"sgd",
       {{"learning_rate", sgd_rate}, {"momentum", 0}},
       [](const Numbers& v) { return sgd(v[0], v[1]); }},
      {"adam",
       {{"learning_rate", a.learning_rate},
        {"beta_1", a.beta_1},
        {"beta_2", a.beta_2},
        {"epsilon", a.epsilon}},
       [](const Numbers& v) {
         return adam({v[0], v[1], v[2], v[3]});
       }},
      {"adamw",
       {{"learning_rate", a.learning_rate},
        {"beta_1", a.beta_1},
        {"beta_2", a.beta_2},
        {"epsilon", a.epsilon},
        {"weight_decay", 0.004}},
       [](const Numbers& v) {
         return adamw({v[0], v[1], v[2], v[3]}, v[4]);
       }},
      {"yogi",
       {{"learning_rate", y.learning_rate},
        {"beta_1", y.beta_1},
        {"beta_2", y.beta_2},
        {"epsilon", y.epsilon},
        {"initial_preconditioner_value", y.initial_preconditioner}},
       [](const Numbers& v) {
         return yogi({v[0], v[1], v[2], v[3], v[4]});
       }},
      {"adagrad",
       {{"learning_rate", 0.01}, {"initial_preconditioner_value", 0.1}, {"epsilon", 1e-7}},
       [](const Numbers& v) { return adagrad(v[0], v[1], v[2]); }},
      {"rmsprop",
       {{"learning_rate", 0.001}, {"decay", 0.9}, {"epsilon", 1e-7}},
       [](const Numbers& v) { return rmsprop(v[0], v[1], v[2]); }},
  };
}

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

OptimizerSettings read_recipe(const Setting& table, const Recipe& recipe) {
  Numbers values;
  for (const auto& key : recipe.keys) values.push_back(key.second);
  // One value is set at a time, so that a refusal names the key that caused it, and its line.
  for (size_t index = 0; index < values.size(); ++index) {
    const Setting value = table.get(recipe.keys[index].first, values[index]);
    values[index] = value.number();
    make_at(value, recipe.make, values);
  }
  OptimizerSettings settings{recipe.make(values)};
  if (const Setting* decay = table.find("weight_decay"); decay && recipe.name != "adamw") {
    settings.optimizer =
        make_at(*decay, learning::with_weight_decay, settings.optimizer, decay->number());
  }
  if (const Setting* norm = table.find("clip_norm")) {
    settings.optimizer =
        make_at(*norm, learning::with_gradient_clipping, settings.optimizer, norm->number());
  }
  if (const Setting* schedule = table.find("schedule"))
    settings.schedule = read_schedule(*schedule, values[0]);
  return settings;
}

}  // namespace

OptimizerSettings read_optimizer(const Setting& table, double sgd_rate) {
  std::vector<Kind<OptimizerSettings>> kinds;
  for (const Recipe& recipe : recipes(sgd_rate)) {
    std::vector<std::string> keys;
    for (const auto& key : recipe.keys) keys.push_back(key.first);
    if (recipe.name != "adamw") keys.emplace_back("weight_decay");
    keys.insert(keys.end(), {"clip_norm", "schedule"});
    kinds.push_back(
        {recipe.name, keys, [recipe](const Setting& own) { return read_recipe(own, recipe); }});
  }
  return read_kind(table, kinds, "kind", "sgd");
}

learning::Optimizer read_unscheduled_optimizer(const Setting& table, double sgd_rate) {
  if (const Setting* schedule = table.find("schedule"))
    schedule->fail("this optimizer's rate is the same in every round; remove the schedule");
  return read_optimizer(table, sgd_rate).optimizer;
}

}  // namespace hansa::program
