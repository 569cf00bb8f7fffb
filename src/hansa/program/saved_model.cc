#include "hansa/program/saved_model.h"

#include <algorithm>
#include <ostream>

#include "hansa/base/file.h"
#include "hansa/data/remote_clients.h"
#include "hansa/program/checkpoint_model.h"
#include "hansa/program/identify.h"
#include "hansa/program/outputs.h"
#include "hansa/program/predictions.h"
#include "hansa/program/settings/python_data.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/training.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/csv_cells.h"
#include "hansa/run/layout.h"
#include "hansa/run/own_weights.h"
#include "hansa/run/stored_run.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;
using data::Encoding;

constexpr int64_t kPieceSize = 250;

Experiment experiment_of(const SavedModelOptions& options) {
  const bool is_run = fs::is_directory(options.source);
  if (!is_run && options.model.empty()) {
    throw ValueError("{}: expected a run's folder, or an experiment file and --model",
                     options.source.string());
  }
  Setting top = read_settings(
      is_run ? sound_file_of_run(options.source, layout::kExperiment) : options.source,
      options.overrides);
  // A coordinator with only an encoding has no format, so the file's ending tells it.
  if (top.find("data") == nullptr && top.find("sites") != nullptr)
    set_text(top, "data.format", kPythonFormat, "the run");
  return read_experiment(top);
}

/// For a run whose data was in no file. Clients are in a column or an array called "client".
data::Source source_by_ending(const fs::path& path) {
  const auto has = [&](const char* ending) {
    const auto ends = [&](const std::string& name) {
      return name.ends_with(ending) || name.ends_with(ending + std::string(".gz"));
    };
    return fs::is_directory(path) ? std::ranges::any_of(list_folder(path), ends) : ends(path);
  };
  if (has(".npz")) return {.format = data::Format::kNpz};
  if (has(".csv") || has(".tsv"))
    return {.format = data::Format::kCsv, .roles = {.client = "client"}};
  throw ValueError(
      "{}: the run names no format, so expected a file that ends in .npz or .csv, or a folder of "
      "those",
      path.string());
}

/// An experiment, and what was saved with its model.
struct Saved {
  explicit Saved(const SavedModelOptions& options)
      : model(options.model.empty() ? options.source : options.model),
        running{.threads = options.threads, .engine = options.engine},
        experiment(experiment_of(options)),
        weights(read_weights(options, [&] { return experiment; })),
        run(run_of_model(model)) {
    experiment.evaluate.best.reset();
    if (run.empty()) {
      const auto changes_data = [](const std::string& text) { return text.starts_with("data"); };
      if (fs::is_directory(options.source) && std::ranges::none_of(options.overrides, changes_data))
        run_of_source = options.source;
      return;
    }
    if (const std::optional<StoredRun> stored = read_finished_run(run)) {
      identity = stored->record.identity;
      if (is_first_version(identity)) experiment = with_first_defaults(std::move(experiment));
    }
    if (fs::is_directory(options.source)) check_same_model_file();
    // Another encoding would give the model other inputs than it learnt from.
    const bool needs_encoding = run == model && !identity.empty();
    if (!needs_encoding && !fs::exists(run / layout::kEncoding)) return;
    encoding = read_encoding(run == model ? sound_file_of_run(run, layout::kEncoding) : run);
    if (experiment.privacy || experiment.settings["data"].find("public_encoding") != nullptr)
      use_saved_encoding();
  }

  bool had_sites() const {
    return identity.contains(kTrainingData) &&
           identity.at(kTrainingData).starts_with(data::internal::RemoteClients::kMark);
  }

  /// For a run that may not, or did not, fit one to its data.
  void use_saved_encoding() {
    experiment.data.read = [read = experiment.data.read, saved = encoding,
                            is_public = had_sites()](DataRequest request) {
      request.encoding = saved;
      request.is_private = request.is_private && !is_public;
      return read(request);
    };
  }

  /// It holds the frozen weights, so another would give other results.
  void check_same_model_file() const {
    const std::optional<ModelFile>& file = experiment.model.file;
    if (!file || !identity.contains(kModelFile)) return;
    if (identity.at(kModelFile) == identify_model_file(*file)) return;
    throw ValueError(
        "{}: the file has changed since this run; to use it all the same, name the experiment's "
        "file, and the folder with --model",
        experiment.model.file_place);
  }

  /// The saved one or, failing that, the one that the experiment's data gives.
  const Encoding& find_encoding() {
    if (!encoding && !run_of_source.empty())
      encoding = read_encoding(sound_file_of_run(run_of_source, layout::kEncoding));
    if (!encoding) encoding = Training(experiment, running).data().encoding;
    return *encoding;
  }

  data::NewExamples read_examples(const fs::path& file, bool with_labels) {
    data::Source source = experiment.data.source;
    if (source.path.empty()) source = source_by_ending(file);
    source.path = file;
    source.test_path.clear();
    data::NewExamples examples = data::read_new_examples(source, find_encoding(), with_labels);
    if (examples.table->size() == 0) throw ValueError("{}: there are no examples", file.string());
    return examples;
  }

  /// Puts `examples`, which must have labels, in the place of all the experiment's data.
  void replace_data(const data::NewExamples& examples) {
    const int64_t size = examples.table->size();
    const data::ClientDataPtr clients =
        examples.clients ? examples.clients
                         : data::partitioned(examples.table,
                                             data::partition_in_order(size, size / kPieceSize + 1));
    // What only training needs may not fit another population.
    experiment.privacy.reset();
    experiment.train.clients_per_round.reset();
    experiment.train.aggregator.reset();
    experiment.evaluate.train_clients = 0;
    experiment.data.read = [original = experiment.data.read, clients, saved = *encoding,
                            has_model = experiment.model.is_set(),
                            has_clients = examples.clients != nullptr](const DataRequest& request) {
      // Without a model, as in k-means, setting up looks at the training examples themselves.
      return data::Federation{.train = has_model ? clients : original(request).train,
                              .test = clients,
                              .test_has_clients = has_clients,
                              .classes = saved.classes,
                              .encoding = saved};
    };
  }

  void load_weights(Training& training) const {
    with_context([&] { return model.string(); }, [&] { training.set_weights(weights); });
  }

  fs::path model;
  RunOptions running;
  Experiment experiment;
  Value weights;
  /// The folder of the model's run, if it is in one.
  fs::path run;
  /// That run's, if it has a record.
  Identity identity;
  /// For a model that is in none, such as an exported one: the run whose experiment it is given.
  fs::path run_of_source;
  std::optional<Encoding> encoding;
};

void check_same_data(const Saved& saved, const data::Federation& data, std::ostream& warnings) {
  if (saved.encoding && *saved.encoding != data.encoding) {
    throw ValueError(
        "{}: the training data has changed since this run, and would be encoded in another way; "
        "give the examples to evaluate with --data",
        saved.run.string());
  }
  if (!saved.identity.contains(kTrainingData) || saved.had_sites()) return;
  std::string trained_on = saved.identity.at(kTrainingData);
  if (trained_on == kHidden) {
    const std::optional<StoredRun> secret = read_checkpointed_run(saved.run);
    if (!secret) return;
    trained_on = secret->record.identity.at(kTrainingData);
  }
  if (trained_on != identify_training_data(data)) {
    warnings << "warning: the data, or how it is split, has changed since this run, so the model "
                "may have trained on these examples\n";
  }
}

Value with_field(const Value& value, std::string_view name, const Value& field) {
  std::vector<std::pair<std::string, Value>> fields;
  for (size_t index = 0; index < value.size(); ++index)
    fields.emplace_back(value.name(index), value.name(index) == name ? field : value[index]);
  return Value::structure(std::move(fields));
}

/// The clients' states, and what the server keeps for them. The rest of the server's state is only
/// for training, whose settings may differ here.
void load_own_models(const Saved& saved, Training& training, std::ostream& warnings) {
  const Value state = training.state();
  if (!has_own_weights(state)) return;
  const std::optional<fs::path> file = checkpoint_of_model(saved.model);
  if (!file) {
    if (!saved.experiment.train.traits.has_shared_model && !saved.run.empty())
      throw ValueError("{}: the checkpoint with its clients' models is gone", saved.run.string());
    warnings << "warning: there is no checkpoint beside the model, so all clients are measured "
                "with this one, and none with its own\n";
    return;
  }
  CheckpointReader reader(*file);
  const Checkpoint& checkpoint = reader.checkpoint();
  const auto load = [&] {
    if (has_own_weights(checkpoint.state) && state[kOwnWeights]["takes_state"].item<bool>()) {
      const Value kept = checkpoint.state["algorithm"]["client_work"];
      training.restore(
          checkpoint.rounds(),
          with_field(state, "algorithm", with_field(state["algorithm"], "client_work", kept)));
    }
    reader.read_clients(*training.client_states());
  };
  with_context([&] { return file->string(); }, load);
  if (saved.had_sites()) {
    warnings << "warning: the clients' own models have stayed at the sites, so these figures are "
                "those of the server's weights\n";
  }
}

/// With zeros as labels and weights, which only give the table its type.
data::TablePtr with_blank_labels(const data::Table& table, const Encoding& encoding) {
  const Type type = encoding.batch_type();
  const std::vector<Type> leaves = type.leaves();
  const std::vector<std::string> paths = data::leaf_paths(type);
  std::vector<data::Column> columns = table.columns();
  for (size_t leaf = columns.size(); leaf < leaves.size(); ++leaf) {
    const TensorSpec& spec = leaves[leaf].spec();
    if (!spec.shape.slice(1).is_static())
      throw ValueError(
          "the run has a label for each token of sequences of any length, so it has "
          "no table of predictions; load its weights into the module");
    columns.push_back(
        {paths[leaf], Tensor::zeros(spec.dtype, spec.shape.with_dim(0, table.size()))});
  }
  return std::make_shared<data::Table>(std::move(columns), type);
}

}  // namespace

std::vector<fs::path> inputs_of(const SavedModelOptions& options) {
  std::vector<fs::path> inputs = {options.data};
  // A run's folder takes further files, and looks after its own.
  for (const fs::path& path : {options.source, options.model}) {
    if (!fs::is_directory(path)) inputs.push_back(path);
  }
  const Experiment experiment = experiment_of(options);
  for (const Setting& key : paths_in(experiment.settings)) inputs.push_back(key.path());
  return inputs;
}

RoundResult evaluate_model(const SavedModelOptions& options, bool per_client,
                           std::ostream& warnings) {
  using PerClient = EvaluateSettings::PerClient;
  Saved saved(options);
  saved.experiment.evaluate.every = 1;
  saved.experiment.evaluate.per_client = per_client ? PerClient::kLast : PerClient::kNever;
  if (!options.data.empty()) saved.replace_data(saved.read_examples(options.data, true));
  Training training(saved.experiment, saved.running);
  if (options.data.empty()) check_same_data(saved, training.data(), warnings);
  if (!training.data().test && !training.data().validation) {
    throw ValueError("{}: the experiment has no test or validation data; give some with --data",
                     options.source.string());
  }
  saved.load_weights(training);
  load_own_models(saved, training, warnings);
  RoundResult result = training.evaluate();
  std::erase_if(result.metrics.entries, [](const Metric& metric) { return !metric.value; });
  return result;
}

std::string predict_with_model(const SavedModelOptions& options, bool every_class,
                               std::ostream& warnings) {
  Saved saved(options);
  check_model_is_shared(saved.experiment.train.traits, saved.model);
  const Encoding encoding = saved.find_encoding();
  // The labels of text tell where its padding starts.
  const bool with_labels = encoding.label == Encoding::Label::kCharacters;
  const data::NewExamples examples = saved.read_examples(options.data, with_labels);
  const data::TablePtr table =
      with_labels ? examples.table : with_blank_labels(*examples.table, encoding);
  saved.replace_data({.table = table});
  Training training(saved.experiment, saved.running);
  saved.load_weights(training);
  // A file that is in no run's folder may be a client's own model.
  const bool is_servers = !saved.run.empty() || is_checkpoint_file(saved.model);
  const bool has_local = saved.experiment.train.table.find("local") != nullptr;
  if (has_own_weights(training.state())) {
    if (is_servers) {
      warnings << fmt::format(
          "warning: this is the server's model{}; 'hansa export --client ID' writes a client's own "
          "to a file, which --model takes\n",
          has_local ? ", whose local tensors are untrained" : "");
    }
  } else if (has_local) {
    warnings
        << "warning: the saved model's local tensors are untrained, and no client's are used\n";
  }

  const ModelSettings& model = saved.experiment.model;
  const std::optional<MetricSettings>& metrics = saved.experiment.metrics;
  const OutputReading reading{
      .is_binary = model.labels() == learning::Labels::kBinary,
      .are_probabilities = metrics ? metrics->reading.probabilities : std::nullopt,
      .every_class = every_class};
  const bool has_clients = !examples.client_ids.empty();
  std::string csv;
  size_t row = 0;
  const DatasetPtr batches = data::make_batches(
      {table, data::partition_in_order(table->size(), 1).rows}, {.batch_size = kPieceSize});
  const std::unique_ptr<Iterator> iterator = batches->iterate();
  for (std::vector<Tensor> batch; iterator->next(batch);) {
    const Value given = unflatten(batch, table->batch_type());
    const Predictions predictions(training.predict(given["x"]), given["y"], encoding, reading);
    for (int64_t index = 0; index < batch[0].shape()[0]; ++index, ++row) {
      if (!predictions.is_usable(index)) {
        throw ValueError(
            "{}: the model's output for example {} is not finite; either the model diverged, or "
            "that example's values are too large",
            options.data.string(), examples.positions[row] + 1);
      }
      const Cells cells = predictions.cells(index);
      if (row == 0) {
        csv = has_clients ? "example,client" : "example";
        for (const auto& cell : cells) csv += "," + header_cell(cell.first);
        csv += '\n';
      }
      csv += std::to_string(examples.positions[row] + 1);
      if (has_clients) csv += "," + text_cell(examples.client_ids[row]);
      for (const auto& cell : cells) csv += "," + cell.second;
      csv += '\n';
    }
  }
  return csv;
}

}  // namespace hansa::program
