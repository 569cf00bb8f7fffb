#include "hansa/program/traced/tracing.h"

#include <algorithm>

#include "hansa/aggregators/noise_flow.h"
#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/ir/traversal.h"
#include "hansa/program/identify.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/traced/eager_algorithm.h"
#include "hansa/program/traced/process_algorithm.h"
#include "hansa/run/privacy_check.h"

namespace hansa::program {
namespace {

constexpr const char* kPopulation = "the number of clients";

/// The settings that a process may hold as constants.
Identity settings_in_process(const Experiment& experiment) {
  Identity settings;
  const Setting top = experiment.settings.resolved();
  std::vector<std::pair<std::string, std::string>> keys = {{"train", "aggregator"},
                                                           {"train", "arguments"},
                                                           {"model", "layers"},
                                                           {"model", "loss"},
                                                           {"model", "huber_delta"}};
  for (const std::string& key : option_keys()) keys.emplace_back("train", key);
  if (experiment.attack) settings["simulate.attack"] = "set";
  for (const auto& [table, key] : keys) {
    const Setting* setting = top.find(table) != nullptr ? top[table].find(key) : nullptr;
    if (setting != nullptr) settings[setting->key()] = to_toml(*setting);
  }
  if (experiment.model.file) settings[kModelFile] = identify_model_file(*experiment.model.file);
  return settings;
}

void add_noise_settings(const Setup& setup, Identity& settings) {
  const PrivacySettings& privacy = *setup.privacy;
  const privacy::AdaptiveClip& clip = privacy.adaptive;
  settings["privacy.noise_multiplier"] = fmt::format("{}", setup.privacy_plan->noise_multiplier());
  settings["privacy.clip_norm"] = fmt::format("{}", privacy.clip_norm);
  settings["train.clients_per_round"] = std::to_string(setup.cohort_size);
  settings["privacy.mechanism"] =
      privacy.mechanism == PrivacySettings::Mechanism::kGaussian ? "gaussian"
      : privacy.mechanism == PrivacySettings::Mechanism::kTree
          ? "tree"
          : fmt::format("adaptive ({}, {}, {})", clip.target_quantile, clip.learning_rate,
                        clip.count_stddev.value_or(0));
  if (privacy.seed) settings["privacy.seed"] = std::to_string(*privacy.seed);
}

void refuse_unused(const Setting& train, const std::vector<std::string>& used) {
  for (const std::string& key : option_keys()) {
    const Setting* setting = train.find(key);
    if (setting == nullptr || std::ranges::count(used, key) > 0) continue;
    const char* call = key == "client_optimizer"   ? "client.train"
                       : key == "server_optimizer" ? "server.step"
                                                   : "cohort.weights";
    setting->fail(
        used.empty()
            ? "an algorithm from Python has no use for this key if it is a process; remove it"
            : fmt::format("this algorithm has no use for this key, which is for {}", call));
  }
}

}  // namespace

const std::vector<std::string>& option_keys() {
  static const std::vector<std::string> keys =
      with_common_keys({"client_optimizer", "server_optimizer", "weighting"});
  return keys;
}

std::vector<std::string> with_common_keys(std::vector<std::string> asked) {
  asked.insert(asked.end(), {"class_weight", "precision", "local", "frozen", "per_client_metrics"});
  return asked;
}

std::shared_ptr<Tracing> Tracing::of(const Setting& train, const Tracers& tracers) {
  const Setting* file = train.find("program");
  if (file == nullptr && !tracers.algorithm && !tracers.aggregator) return nullptr;
  auto tracing = std::make_shared<Tracing>();
  tracing->tracers_ = tracers;
  if (file != nullptr) {
    const std::filesystem::path path = file->path();
    tracing->is_stored_ = true;
    tracing->place_ = file->place();
    with_context([&] { return file->place(); },
                 [&] {
                   tracing->bytes_ = read_small_file(path, limits::kMessageBytes);
                   tracing->program_ = parse_program(tracing->bytes_, path);
                 });
  }
  const Setting* aggregator = train.find("aggregator");
  if (aggregator != nullptr && (tracers.aggregator || !tracing->has_process()))
    aggregator->fail("the run has an aggregator from Python; remove this key");
  return tracing;
}

Traits Tracing::traits() const {
  return {.needs_model = false,
          .keeps_client_state = program_.process && program_.process->initial_client_state,
          .depends_on_population = program_.traced_for.contains(kPopulation),
          .applies_attack = true,
          .has_shared_model = program_.changes_weights || !program_.own_weights,
          .has_own_models = program_.own_weights.has_value()};
}

bool Tracing::has_secure_sum() const {
  bool found = false;
  const auto look = [&](const Expr& part) {
    using enum Intrinsic;
    if (part.kind() != Expr::Kind::kIntrinsic) return;
    const Intrinsic which = part.which_intrinsic();
    found =
        found || which == kSecureSum || which == kSecureSumBitwidth || which == kSecureModularSum;
  };
  if (program_.process) visit_preorder(program_.process->next.expr(), look);
  for (const AggregationProcess& each : program_.aggregations)
    visit_preorder(each.next.expr(), look);
  return found;
}

aggregators::Factory Tracing::aggregator() {
  const auto make = [self = shared_from_this()](const Type& value,
                                                const std::optional<Type>& weight) {
    std::vector<AggregationProcess>& made = self->program_.aggregations;
    if (const std::optional<aggregators::Factory>& given = self->tracers_.aggregator) {
      AggregationProcess process = given->create(value, weight);
      if (!self->has_process()) made.push_back(process);
      return process;
    }
    for (const AggregationProcess& process : made) {
      if ((*process.next.type().parameter())[1].member().is_equivalent_to(value)) return process;
    }
    throw ValueError(
        "{}: the aggregator was traced for another model or algorithm, and cannot take {}",
        self->place_, value);
  };
  const std::vector<AggregationProcess>& made = program_.aggregations;
  return {make,
          is_stored_ ? !made.empty() && made[0].is_weighted() : tracers_.aggregator->weighted};
}

void Tracing::apply(const Experiment& experiment, Plan& plan) {
  settings_ = has_process() ? settings_in_process(experiment) : Identity();
  const bool brings_aggregator = tracers_.aggregator || !has_process();
  if (brings_aggregator) {
    plan.options.aggregator = aggregator();
    // The check of the stages tells whether it has the run's noise.
    plan.around_private = [own = plan.options.aggregator,
                           given = tracers_.aggregator](const aggregators::Factory&) {
      const Type number = DType::kFloat32;
      if (given && !aggregators::internal::adds_noise(given->create(
                       number, given->weighted ? std::optional(number) : std::nullopt))) {
        throw ValueError(
            "aggregator= takes the place of the private mean, and so would bypass the privacy "
            "noise; "
            "leave it out, or name fixed clipping or zeroing in train.aggregator");
      }
      return own;
    };
  }
  plan.make_algorithm = [self = shared_from_this(), builtin = plan.make_algorithm,
                         train = experiment.train.table,
                         has_aggregator = brings_aggregator || experiment.train.aggregator ||
                                          experiment.privacy](const Setup& setup) {
    return self->make_algorithm(setup, builtin, train, has_aggregator);
  };
}

std::unique_ptr<Algorithm> Tracing::make_algorithm(const Setup& setup,
                                                   const AlgorithmMaker& builtin,
                                                   const Setting& train, bool has_aggregator) {
  bool depends_on_population = program_.traced_for.contains(kPopulation);
  if (!is_stored_) program_ = {};
  if (program_.traced_for.contains(kEager)) {
    throw ValueError(
        "{}: the run's algorithm ran with eager=True, so the folder lacks its rounds; go on from "
        "Python, with algorithm=",
        place_);
  }
  if (tracers_.algorithm) {
    const Setting* arguments = train.find("arguments");
    const Setting none;
    const Tracers::Request request{setup, arguments != nullptr ? *arguments : none, has_aggregator};
    Tracers::Result traced = tracers_.algorithm(request);
    program_.own_weights = std::move(traced.own_weights);
    program_.changes_weights = traced.changes_weights;
    program_.process = std::move(traced.process);
    if (traced.eager) {
      settings_[kEager] = traced.eager->name;
      program_.traced_for = settings_;
      bytes_.clear();
      return make_eager_algorithm(setup, *traced.eager,
                                  [train](const auto& keys) { refuse_unused(train, keys); });
    }
    refuse_unused(train, traced.keys);
    depends_on_population = traced.depends_on_population;
  }
  if (setup.privacy) add_noise_settings(setup, settings_);
  if (depends_on_population) settings_[kPopulation] = std::to_string(setup.data.train->size());
  if (!is_stored_) {
    program_.traced_for = settings_;
    bytes_.clear();
  }
  if (is_stored_ && setup.privacy) check_fits();
  const auto refuse_aggregator = [] {
    throw ValueError("this algorithm takes no aggregator; leave that out");
  };
  if (!program_.process && !setup.traits.aggregates_updates) refuse_aggregator();
  // A stored one was checked when it was traced, for what `check_fits` compares.
  std::unique_ptr<Algorithm> algorithm =
      program_.process ? make_process_algorithm(setup, program_, is_stored_) : builtin(setup);
  if (!program_.process && program_.aggregations.empty()) refuse_aggregator();
  has_uncounted_noise_ =
      !setup.privacy && (program_.process ? draws_noise(*program_.process)
                                          : std::ranges::any_of(program_.aggregations,
                                                                aggregators::internal::adds_noise));
  return algorithm;
}

void Tracing::check_fits() const {
  const std::string changes = describe_changes(program_.traced_for, settings_);
  if (changes.empty()) return;
  throw ValueError(
      "{}: the program holds the settings that it was traced for, and {}. Undo that, or start the "
      "run from Python again",
      place_, changes);
}

const std::string& Tracing::bytes() {
  if (bytes_.empty()) bytes_ = serialize_program(program_);
  return bytes_;
}

}  // namespace hansa::program
