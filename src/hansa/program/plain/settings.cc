#include "hansa/program/plain/settings.h"

#include <algorithm>

#include "hansa/base/limits.h"
#include "hansa/base/random.h"
#include "hansa/base/suggest.h"
#include "hansa/data/remote_clients.h"
#include "hansa/formats/archive.h"
#include "hansa/program/plain/algorithm.h"
#include "hansa/program/plain/evaluation.h"
#include "hansa/program/plain/task.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/run/sampling.h"
#include "hansa/run/weights_file.h"
#include "hansa/runtime/arguments.h"

namespace hansa::program {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kName = "plain";
constexpr int64_t kMostEvaluatedByDefault = 100;

void allow_only(const Setting* table, const Names& keys, std::string_view remedy = "") {
  if (table == nullptr) return;
  for (const auto& [name, entry] : table->entries()) {
    if (std::ranges::count(keys, name) > 0) continue;
    const std::string hint = suggest(name, keys);
    entry.fail(
        fmt::format("clients with a loop of their own have no use for this key{}",
                    hint.empty() ? fmt::format("; it takes {}{}", join(keys), remedy) : hint));
  }
}

Names read_names(const Setting& list) {
  Names names;
  for (const Setting& item : list.items()) {
    if (std::ranges::count(names, item.text()) > 0) item.fail("it is listed twice");
    names.push_back(item.text());
  }
  return names;
}

/// The run never sees their examples. `fingerprint` stands for those when it resumes.
data::ClientDataPtr unseen(Names ids, std::string fingerprint = "") {
  return std::make_shared<data::internal::RemoteClients>(std::move(ids), Type(),
                                                         std::move(fingerprint));
}

/// What a client makes need not be the same each time, so only its types count.
std::string fingerprint_of(const PlainClients::Beginning& first) {
  uint64_t digest = 0;
  for (const Tensor& tensor : first.parameters) {
    digest = derive_key(digest, to_string(tensor.spec()));
    if (!first.were_given) continue;
    digest = derive_key(
        digest, extend_checksum(0, {static_cast<const char*>(tensor.raw()), tensor.bytes()}));
  }
  return fmt::format("{:016x}", digest);
}

/// Asks for the first parameters, and evaluates them once to learn the names of the metrics.
struct Opening {
  data::Federation operator()(const DataRequest& request) const {
    data::Federation data = open(request);
    if (!listed || !request.with_test) return data;
    if (!data.test && !data.validation)
      listed->fail("nothing evaluates; give evaluate_fn=, or remove this key");
    run->evaluation_metrics = {"loss"};
    for (const std::string& name : read_names(*listed)) {
      if (name != "loss") run->evaluation_metrics.push_back(name);
    }
    run->lists_evaluation_metrics = true;
    return data;
  }

  data::Federation open(const DataRequest& request) const {
    PlainClients& clients = *run->clients;
    const auto of_client = [](size_t client) {
      return [client] { return hansa::internal::describe_client(std::to_string(client)); };
    };
    PlainClients::Beginning first =
        clients.begin(derive_key(request.seed, "parameters"), run->config);
    Names ids;
    for (size_t client = 0; client < population; ++client) ids.push_back(std::to_string(client));
    data::Federation data{.train = unseen(std::move(ids), fingerprint_of(first))};
    run->first_parameters = std::move(first.parameters);
    run->evaluation_metrics.clear();
    if (!request.with_test) return data;

    clients.hand_out(1, run->first_parameters);
    if (const std::optional<PlainAnswer> answer = clients.evaluate_centrally(0)) {
      data.test = unseen({kCentral});
      run->evaluation_metrics = {"loss"};
      add_metric_names(*answer, run->evaluation_metrics);
    }
    if (evaluated == 0) return data;
    const std::vector<size_t> sample =
        sample_cohort(population, evaluated, derive_key(request.seed, "evaluate"), 0);
    const std::optional<PlainAnswer> answer = with_context(of_client(sample[0]), [&] {
      return clients.evaluate({sample[0], derive_key(request.seed, "evaluate"), true});
    });
    if (!answer) {
      if (asked) asked->fail("the clients have no method `evaluate`; remove this key");
      return data;
    }
    add_metric_names(*answer, run->evaluation_metrics);
    ids.clear();
    for (const size_t client : sample) ids.push_back(std::to_string(client));
    data.validation = unseen(std::move(ids));
    return data;
  }

  std::shared_ptr<PlainRun> run;
  size_t population = 0;
  /// How many clients evaluate, and the key that says so, if one does.
  size_t evaluated = 0;
  std::optional<Setting> asked;
  /// `evaluate.metrics`
  std::optional<Setting> listed;
};

void open_here(Experiment& experiment, const std::shared_ptr<PlainRun>& run) {
  const int64_t population = run->train["population"].integer(1, limits::kClients);
  const std::optional<int64_t> asked = std::exchange(experiment.evaluate.train_clients, 0);
  const int64_t usual = experiment.privacy ? 0 : kMostEvaluatedByDefault;
  Opening opening{run, static_cast<size_t>(population),
                  static_cast<size_t>(std::min(asked.value_or(usual), population))};
  if (asked) opening.asked = experiment.settings["evaluate"]["train_clients"];
  if (const Setting* listed = find_in(experiment.settings, "evaluate", "metrics"))
    opening.listed = *listed;
  if (experiment.privacy && opening.evaluated > 0) {
    opening.asked->fail(
        "the clients' own evaluations would bypass the privacy noise; remove this key, and give "
        "evaluate_fn= on public examples");
  }
  experiment.data.read = opening;
}

void open_at_sites(Experiment& experiment, const std::shared_ptr<PlainRun>& run) {
  const Setting& top = experiment.settings;
  const Setting* population = run->train.find("population");
  if (population != nullptr && population->integer(1) != std::ssize(top["sites"]["names"].items()))
    population->fail("the sites are the population; remove this key");
  if (const Setting* listed = find_in(top, "evaluate", "metrics"))
    listed->fail("sites do not evaluate; remove this key");
  if (!experiment.model.initial_weights) {
    run->train["algorithm"].fail(
        "a coordinator asks no site for the first parameters; give initial_parameters=, or "
        "model.initial_weights");
  }
  // A site must know beforehand what it will send.
  run->metrics = read_names(run->train.get("metrics", Setting::Array()));
  experiment.data.read = [run, key = *experiment.model.initial_weights,
                          read = experiment.data.read](const DataRequest& request) {
    const Value named =
        with_context([&] { return key.place(); }, [&] { return read_model(key.path()); });
    run->first_parameters = flatten(named, type_of(named));
    return read(request);
  };
}

}  // namespace

bool has_plain_clients(const Setting* train) {
  const Setting* algorithm = train != nullptr ? train->find("algorithm") : nullptr;
  const auto* name =
      algorithm != nullptr ? std::get_if<std::string>(&algorithm->content()) : nullptr;
  return name != nullptr && *name == kName;
}

AlgorithmDef plain_def(const Setting& train) {
  allow_only(&train,
             {"algorithm", "population", "clients_per_round", "sampling", "server_optimizer",
              "weighting", "aggregator", "program", "per_client_metrics", "config", "metrics",
              "statistics", "frozen", "check_variances"},
             ". What `fit` is to read goes in train.config");
  return {kName, {}, {.needs_model = false, .sends_only_updates = true}, [](const Setting&) {
            return AlgorithmMaker();
          }};
}

DataSettings check_plain_tables(const Setting& top, std::optional<DataSettings> sites,
                                const PlainClients* clients) {
  if (!sites && clients == nullptr) {
    top["train"]["algorithm"].fail(
        "this run's clients are Python code, which only hansa.train(clients=...) can run; its "
        "parameters are in model.safetensors");
  }
  for (const Setting* idle : {top.find("data"), find_in(top, "sites", "encoding")}) {
    if (idle != nullptr) idle->fail("the clients load their own examples; remove this");
  }
  allow_only(top.find("model"), {"initial_weights"});
  allow_only(top.find("simulate"), {"dropout"});
  allow_only(top.find("evaluate"),
             {"every", "per_client", "train_clients", "best", "patience", "metrics"});
  const Setting survey = top.get("output", Setting::Table()).get("label_distribution", false);
  if (survey.boolean()) survey.fail("the run never sees the clients' labels; remove this key");
  return std::move(sites).value_or(DataSettings());
}

void use_plain_clients(Experiment& experiment, const std::shared_ptr<PlainClients>& clients) {
  const Setting& train = experiment.train.table;
  const auto run = std::make_shared<PlainRun>(
      PlainRun{clients, train, config_of(train.get("config", Setting::Table()))});
  if (const Setting* metrics = train.find("metrics")) run->metrics = read_names(*metrics);
  if (const Setting* weights = find_in(experiment.settings, "model", "initial_weights")) {
    weights->path();
    experiment.model.initial_weights = *weights;
  }
  clients ? open_here(experiment, run) : open_at_sites(experiment, run);
  experiment.train.make_algorithm = [run](const Setup& setup) {
    PlainRun own = *run;
    run->first_parameters.clear();
    return make_plain_algorithm(setup, std::move(own));
  };
}

}  // namespace hansa::program
