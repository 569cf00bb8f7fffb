#include "hansa/sites/serve.h"

#include <ostream>

#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/site_clients.h"
#include "hansa/program/traced/tracing.h"
#include "hansa/program/training.h"
#include "hansa/rpc/masks.h"
#include "hansa/run/stored_run.h"
#include "hansa/sites/coordinator.h"
#include "hansa/sites/digest.h"

namespace hansa::sites {
namespace {

using program::Experiment;
using program::Setting;

/// Where a coordinator differs from a simulation.
void set_defaults(Setting& top) {
  if (!find_in(top, "checkpoint", "every") && !find_in(top, "checkpoint", "seconds"))
    program::apply_override(top, "checkpoint.every=1");
  if (!find_in(top, "output", "label_distribution"))
    program::apply_override(top, "output.label_distribution=false");
}

program::DataSettings with_sites(const Setting& top, const ServeSettings& settings) {
  // Otherwise sites may be added or removed when a run resumes.
  const bool population_matters =
      top.find("privacy") != nullptr ||
      program::read_traits(top.get("train", Setting::Table())).depends_on_population;
  return program::with_sites(top, settings.names, [=](const data::Encoding& encoding) {
    Digest digest("hansa sites 1: data");
    digest.add(to_json(encoding)).add(population_matters ? join(settings.names) : "");
    return digest.hex();
  });
}

void refuse_simulations(const Experiment& experiment) {
  const Setting& top = experiment.settings;
  if (const Setting* simulate = top.find("simulate"))
    simulate->fail("real sites bring their own dropouts and delays; remove this table");
  if (const char* reason = experiment.train.traits.never_at_sites) {
    top["train"]["algorithm"].fail(
        fmt::format("{} runs only in simulation: {}", experiment.train.algorithm, reason));
  }
  if (!experiment.train.traits.is_synchronous) {
    top["train"]["algorithm"].fail(experiment.train.algorithm +
                                   " runs only in simulation; sites train in rounds");
  }
  if (experiment.evaluate.train_clients.value_or(0) > 0) {
    top["evaluate"]["train_clients"].fail(
        "sites only train; for their own metrics, set train.per_client_metrics");
  }
  if (const Setting* seed = find_in(top, "privacy", "seed"))
    seed->fail("it is part of the program, so every site could remove the noise; remove this key");
  const Setting* survey = find_in(top, "output", "label_distribution");
  if (survey->boolean()) survey->fail("the labels stay at the sites; remove this key");
  const Setting* centroids = find_in(top, "train", "initial_centroids");
  if (centroids != nullptr && centroids->text() == "examples")
    centroids->fail("the examples stay at the sites; use \"normal\"");
}

void check_noise(const Experiment& experiment, const Setting& noise) {
  const program::TrainSettings& train = experiment.train;
  if (experiment.privacy) noise.fail("[privacy] adds noise at the coordinator; remove one of them");
  if (!train.traits.sends_only_updates)
    noise.fail(fmt::format("{} sends more than an update; use fed_avg, fed_prox or fed_sgd",
                           train.algorithm));
  if (const Setting* aggregator = train.table.find("aggregator"))
    aggregator->fail("noised updates go into an ordinary mean; remove this key");
  if (train.tracing)
    noise.fail("noised updates go into an ordinary mean; leave the aggregator out");
  if (train.options.report == learning::ClientReport::kMetrics) {
    train.table["per_client_metrics"].fail(
        "a site that noises its results sends no metrics of its own; remove this key");
  }
  const Setting* weighting = train.table.find("weighting");
  if (weighting != nullptr && weighting->text() != "uniform")
    weighting->fail("a site that adds noise does not tell its size; set it to \"uniform\"");
}

/// Whether sites are to mask what they send.
bool is_masked(const Experiment& experiment, const ServeSettings& settings, bool by_default) {
  const auto& aggregator = experiment.train.aggregator;
  const bool has_secure_sum =
      (experiment.train.tracing && experiment.train.tracing->has_secure_sum()) ||
      (aggregator && std::ranges::any_of(aggregator->steps, [](const auto& step) {
         return step.kind == "secure_sum" || step.kind == "secure_aggregator";
       }));
  if (has_secure_sum && settings.secure == false)
    settings.table["secure"].fail("the aggregator has a secure sum, which is always masked");
  return settings.table.get("secure", has_secure_sum || by_default).boolean();
}

void check_masks(const Experiment& experiment, const ServeSettings& settings, bool has_tls) {
  const program::TrainSettings& train = experiment.train;
  if (!has_tls)
    settings.table.fail("a secure sum binds its keys to the sites' certificates; use --certs");
  const auto refuse = [](const Setting& setting, std::string_view problem) {
    setting.fail(fmt::format("{}; {}", problem, kWithoutMasks));
  };
  for (const char* key : {"local_steps", "augment"}) {
    const Setting* setting = train.table.find(key);
    if (setting != nullptr && !train.traits.trains)
      setting->fail("a masked site measures a model only on all its examples; remove this key");
  }
  const auto check_count = [&](const Setting* setting, size_t count) {
    if (setting != nullptr && count < rpc::kFewestMaskedSites) {
      refuse(*setting, fmt::format("a secure sum needs at least {} sites, got {}",
                                   rpc::kFewestMaskedSites, count));
    }
  };
  const size_t cohort = train.clients_per_round.value_or(settings.names.size());
  check_count(settings.table.find("names"), settings.names.size());
  check_count(settings.table.find("minimum"), settings.minimum.value_or(0));
  check_count(train.table.find("clients_per_round"), cohort);
  if (train.sampling == program::Sampling::kPoisson && cohort < settings.names.size())
    refuse(train.table["sampling"], "a cohort of random size may be too small for a secure sum");
  if (train.options.report == learning::ClientReport::kMetrics) {
    refuse(train.table["per_client_metrics"],
           "a site that masks its results sends no metrics of its own");
  }
  if (!train.traits.trains && cohort < settings.names.size() && experiment.rounds > 1) {
    refuse(train.table["clients_per_round"],
           "sites measure a model in one secure sum only, since two with other sites could be "
           "subtracted; remove this key, or set rounds = 1");
  }
}

/// Returns whether sites are to mask what they send.
bool check(Experiment& experiment, const ServeSettings& settings, bool has_tls,
           const program::RunOptions& options) {
  refuse_simulations(experiment);
  if (settings.noise) check_noise(experiment, settings.table["noise"]);
  const bool masked =
      is_masked(experiment, settings,
                has_tls && settings.names.size() >= rpc::kFewestMaskedSites &&
                    !(options.resume && program::keeps_first_defaults(options.folder)));
  if (masked) {
    program::omit_default_client_rows(experiment);
    check_masks(experiment, settings, has_tls);
  }
  const Setting* every = find_in(experiment.settings, "checkpoint", "every");
  if (experiment.train.keeps_client_state() && (every == nullptr || every->integer(0) != 1)) {
    experiment.settings["checkpoint"].fail(
        "sites keep only their last few states, so this needs `every = 1`");
  }
  return masked;
}

}  // namespace

program::RunEnd serve(Setting top, const rpc::Address& address,
                      const std::optional<rpc::Identity>& identity,
                      const program::RunOptions& options, std::ostream& out,
                      std::ostream& warnings) {
  if (top.find("sites") == nullptr)
    top.fail("expected a table [sites], whose `names` list the sites that may join");
  set_defaults(top);
  const ServeSettings settings = read_serve_settings(top["sites"]);
  Experiment experiment = program::read_experiment(top, with_sites(top, settings));
  const bool masked = check(experiment, settings, identity.has_value(), options);
  experiment.evaluate.train_clients = 0;
  if (experiment.train.keeps_local_tensors()) {
    warnings << fmt::format(
        "warning: {}: these tensors stay at the sites, so the saved model and the coordinator's "
        "evaluations have them untrained\n",
        experiment.train.table["local"].place());
  }

  const Log log = [&out](const std::string& line) { out << line + '\n' << std::flush; };
  Switchboard switchboard(address, identity, {settings.names.begin(), settings.names.end()}, log);
  log(fmt::format("Listening on {}, {} TLS{}{}", switchboard.address(),
                  identity ? "with mutual" : "without", masked ? "; sums are masked" : "",
                  settings.noise ? "; sites add noise" : ""));
  if (!masked) {
    log(fmt::format(
        "Sums are not masked{}. The coordinator sees each site's own results, so a site takes part "
        "only if it sets policy.results = \"any\"{}",
        settings.secure || (identity && settings.names.size() >= rpc::kFewestMaskedSites)
            ? ""
            : ", which takes certificates and three sites",
        settings.noise ? ", or a policy that allows this noise" : ""));
  }
  experiment.remote = std::make_shared<Coordinator>(settings, masked, switchboard, log);
  const program::RunEnd end = program::run_experiment(experiment, options, out, warnings);
  if (end == program::RunEnd::kFinished) switchboard.finish();
  return end;
}

}  // namespace hansa::sites
