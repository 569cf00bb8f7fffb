// The algorithms that `learning/baselines.h` defines, as values of `train.algorithm`.
#include "hansa/learning/baselines.h"

#include "hansa/program/algorithms/algorithms.h"
#include "hansa/program/settings/declared_settings.h"
#include "hansa/run/synchronous.h"

namespace hansa::program {
namespace {

AlgorithmMaker maker_of(const algorithm::Definition& definition) {
  return [=](const Setup& setup) {
    if (!setup.model) throw ValueError("this algorithm needs a [model]");
    const algorithm::Built built =
        build(*setup.model, definition, setup.options, clients_of(setup));
    return make_synchronous(setup, built.process, {built.own_weights, built.changes_weights});
  };
}

/// An error about a number begins with the name of its key.
algorithm::Definition read_definition(const algorithm::BaselineDef& def, const Setting& train) {
  const declared::Values values = read_values(train, def.declaration);
  try {
    return def.make(values);
  } catch (const ValueError& error) {
    const std::string_view message = error.what();
    const size_t space = message.find(' ');
    const Setting* key = train.find(message.substr(0, space));
    (key != nullptr ? *key : train).fail(key != nullptr ? message.substr(space + 1) : message);
  }
}

AlgorithmDef def_of(const algorithm::BaselineDef& def) {
  const algorithm::Definition usual = def.make(def.declaration.complete({}));
  AlgorithmDef result{
      def.declaration.name,
      def.declaration.parameter_names(),
      {.has_client_optimizer = def.has_client_optimizer,
       .keeps_client_state = def.keeps_client_state,
       .depends_on_population = def.depends_on_population,
       .sends_only_updates = def.sends_only_updates,
       .applies_attack = true,
       .has_shared_model = def.has_shared_model,
       .has_own_models = usual.evaluate != nullptr,
       .never_private = usual.never_private},
      [&def](const Setting& train) { return maker_of(read_definition(def, train)); }};
  if (!def.has_weighting) result.idle_keys.emplace_back("weighting");
  if (!def.has_server_optimizer) result.idle_keys.emplace_back("server_optimizer");
  return result;
}

}  // namespace

std::vector<AlgorithmDef> baseline_algorithm_defs() {
  std::vector<AlgorithmDef> defs;
  for (const algorithm::BaselineDef& def : algorithm::baseline_defs()) defs.push_back(def_of(def));
  return defs;
}

AlgorithmDef local_def() {
  return {"local",
          {},
          {.keeps_client_state = true,
           .aggregates_updates = false,
           .has_shared_model = false,
           .has_own_models = true,
           .never_at_sites = "a site needs no coordinator to train alone",
           .never_private = "its clients' models get no noise"},
          [](const Setting&) { return maker_of(algorithm::local()); }};
}

}  // namespace hansa::program
