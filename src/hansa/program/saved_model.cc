#include "hansa/program/saved_model.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "hansa/data/remote_clients.h"
#include "hansa/program/identify.h"
#include "hansa/program/outputs.h"
#include "hansa/program/training.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/csv_cells.h"
#include "hansa/run/layout.h"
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
  return read_experiment(
      is_run ? sound_file_of_run(options.source, layout::kExperiment) : options.source,
      options.overrides);
}

/// An experiment, and what was saved with its model.
struct Saved {
  explicit Saved(const SavedModelOptions& options)
      : model(options.model.empty() ? options.source : options.model),
        running{.threads = options.threads, .engine = options.engine},
        experiment(experiment_of(options)),
        weights(read_model(model)) {
    if (fs::is_directory(model)) run = model;
    if (model.filename() == layout::kModel) run = fs::absolute(model).parent_path();
    if (run.empty()) return;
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
    if (!encoding) encoding = Training(experiment, running).data().encoding;
    return *encoding;
  }

  data::NewExamples read_examples(const fs::path& file, bool with_labels) {
    data::Source source = experiment.data.source;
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

void load_client_states(const Saved& saved, Training& training, std::ostream& warnings) {
  if (training.client_states() == nullptr || !saved.experiment.train.table.find("local")) return;
  const std::vector<fs::path> files =
      saved.run.empty() ? std::vector<fs::path>() : list_checkpoints(saved.run);
  if (files.empty()) {
    warnings
        << "warning: there is no checkpoint beside the model, so local tensors are untrained\n";
  } else {
    CheckpointReader(files.front()).read_clients(*training.client_states());
  }
}

/// With zeros as labels, which only give the table its type.
data::TablePtr with_blank_labels(const data::Table& table, const Encoding& encoding) {
  const TensorSpec y = encoding.batch_type()["y"].spec();
  return std::make_shared<data::Table>(std::vector<data::Column>{
      table["x"], {"y", Tensor::zeros(y.dtype, y.shape.with_dim(0, table.size()))}});
}

std::string class_name(const Encoding& encoding, size_t number) {
  return number < encoding.classes.size() ? encoding.classes[number] : std::to_string(number);
}

size_t best_class(std::span<const float> logits) {
  return std::ranges::max_element(logits) - logits.begin();
}

/// The cells of one example, each with its column's name.
using Cells = std::vector<std::pair<std::string, std::string>>;

Cells class_cells(std::span<const float> logits, const Encoding& encoding, bool every_class) {
  const size_t best = best_class(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - logits[best]);
  const auto probability = [&](size_t number) {
    return fmt::format("{:.6g}", std::exp(double{logits[number]} - logits[best]) / total);
  };
  const std::string name =
      encoding.label == Encoding::Label::kIndex ? std::to_string(best) : class_name(encoding, best);
  Cells cells = {{"prediction", is_number(name) ? name : text_cell(name)},
                 {"probability", probability(best)}};
  for (size_t number = 0; every_class && number < logits.size(); ++number) {
    cells.emplace_back("probability_" + class_name(encoding, number), probability(number));
  }
  return cells;
}

/// A logit may be minus infinity, for a class that is masked, as long as another is not.
bool is_usable(const Tensor& output, const Encoding& encoding) {
  if (output.dtype() != DType::kFloat32) return true;
  const std::span values = output.values<float>();
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (encoding.label == Encoding::Label::kNumber) return std::ranges::all_of(values, is_finite);
  return std::ranges::any_of(values, is_finite) &&
         std::ranges::all_of(values, [](float value) { return value < INFINITY; });
}

Cells prediction_cells(const Tensor& output, const Tensor& label, const Encoding& encoding,
                       bool every_class) {
  if (is_integer(output.dtype())) return {{"prediction", join(output.to_integers())}};
  if (encoding.label == Encoding::Label::kNumber) {
    return {{"prediction", number_cell(output.item<float>())}};
  }
  if (output.rank() == 1) return class_cells(output.values<float>(), encoding, every_class);
  std::string text;
  for (int64_t step = 0; step < output.shape()[0] && label.data<int32_t>()[step] >= 0; ++step) {
    text += class_name(encoding, best_class(output.row(step).values<float>()));
  }
  return {{"prediction", text_cell(text)}};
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
  load_client_states(saved, training, warnings);
  RoundResult result = training.evaluate();
  std::erase_if(result.metrics.entries, [](const Metric& metric) { return !metric.value; });
  return result;
}

std::string predict_with_model(const SavedModelOptions& options, bool every_class,
                               std::ostream& warnings) {
  Saved saved(options);
  const Encoding encoding = saved.find_encoding();
  // The labels of text tell where its padding starts.
  const bool with_labels = encoding.label == Encoding::Label::kCharacters;
  const data::NewExamples examples = saved.read_examples(options.data, with_labels);
  const data::TablePtr table =
      with_labels ? examples.table : with_blank_labels(*examples.table, encoding);
  saved.replace_data({.table = table});
  Training training(saved.experiment, saved.running);
  saved.load_weights(training);
  if (saved.experiment.train.table.find("local") != nullptr) {
    warnings
        << "warning: the saved model's local tensors are untrained, and no client's are used\n";
  }

  const bool has_clients = !examples.client_ids.empty();
  std::string csv;
  size_t row = 0;
  const DatasetPtr batches = data::make_batches(
      {table, data::partition_in_order(table->size(), 1).rows}, {.batch_size = kPieceSize});
  const std::unique_ptr<Iterator> iterator = batches->iterate();
  for (std::vector<Tensor> batch; iterator->next(batch);) {
    const Tensor outputs = training.predict(batch[0]);
    for (int64_t index = 0; index < outputs.shape()[0]; ++index, ++row) {
      if (!is_usable(outputs.row(index), encoding)) {
        throw ValueError(
            "{}: the model's output for example {} is not finite; either the model diverged, or "
            "that example's values are too large",
            options.data.string(), examples.positions[row] + 1);
      }
      const Cells cells =
          prediction_cells(outputs.row(index), batch[1].row(index), encoding, every_class);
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
