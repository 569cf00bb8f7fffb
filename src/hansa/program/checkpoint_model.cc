#include "hansa/program/checkpoint_model.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

#include "hansa/program/identify.h"
#include "hansa/program/outputs.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/training.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/layout.h"
#include "hansa/run/model_tensors.h"
#include "hansa/run/own_weights.h"
#include "hansa/run/stored_run.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

std::string describe_rounds(const std::map<int64_t, fs::path>& checkpoints) {
  constexpr size_t kMostListed = 12;
  std::vector<std::string> rounds;
  rounds.reserve(checkpoints.size());
  for (const auto& entry : checkpoints) rounds.push_back(std::to_string(entry.first));
  if (rounds.size() > kMostListed) {
    rounds.erase(rounds.begin() + 3, rounds.end() - 3);
    rounds.insert(rounds.begin() + 3, "...");
  }
  return join(rounds);
}

fs::path find_checkpoint(const fs::path& folder, int64_t round) {
  const fs::path unfinished = folder / layout::kUnfinished;
  const std::optional<StoredRun> finished = read_finished_run(folder);
  const std::optional<RunRecord> begun = read_run_record(unfinished);
  const bool is_other = finished && begun && finished->record.identity != begun->identity;
  std::map<int64_t, fs::path> checkpoints;
  for (const fs::path& run : {folder, begun && !is_other ? unfinished : folder}) {
    for (const fs::path& file : list_checkpoints(run))
      checkpoints.emplace(round_of_checkpoint(file), file);
  }
  if (round == kNewestRound && !checkpoints.empty()) return checkpoints.rbegin()->second;
  if (checkpoints.contains(round)) return checkpoints.at(round);
  throw ValueError(
      "{}: {}{}", folder.string(),
      checkpoints.empty()
          ? "the folder has no checkpoints"
          : fmt::format("there is no checkpoint of round {}, only of {}; checkpoint.every and "
                        "checkpoint.keep = \"all\" have a run keep more",
                        round, describe_rounds(checkpoints)),
      is_other ? fmt::format(". For its unfinished run, name {}", unfinished.string()) : "");
}

const fs::path& model_of(const SavedModelOptions& options) {
  return options.model.empty() ? options.source : options.model;
}

/// Only the algorithm knows where in its state the weights are.
Value weights_in_state(const Checkpoint& checkpoint, Experiment experiment,
                       const SavedModelOptions& options) {
  if (is_first_version(checkpoint.identity))
    experiment = with_first_defaults(std::move(experiment));
  Training training(experiment, RunOptions{.threads = options.threads, .engine = options.engine});
  // No round follows, so the noise need not be the same.
  const Value state =
      Value::structure({{"algorithm", checkpoint.state["algorithm"]},
                        {"noise_multiplier", training.state()["noise_multiplier"]}});
  training.restore(checkpoint.rounds(), state);
  return training.weights();
}

Value own_weights_of(const std::string& client, const SavedModelOptions& options,
                     std::ostream& notices) {
  const fs::path& model = model_of(options);
  const std::optional<fs::path> file = checkpoint_of_model(model);
  if (!file) {
    throw ValueError("{}: clients' models are in a run's checkpoints, and that of this model is {}",
                     model.string(), run_of_model(model).empty() ? "not beside it" : "gone");
  }
  CheckpointReader reader(*file);
  const Checkpoint& checkpoint = reader.checkpoint();
  if (!has_own_weights(checkpoint.state)) {
    throw ValueError("{}: {}", file->string(),
                     !checkpoint.weights && checkpoint.identity.contains("train.local")
                         ? "version 1 of a checkpoint does not tell which tensors its clients "
                           "have; resume the run for one more round"
                         : "the clients of this run share one model; name no client");
  }
  const std::optional<Value> state = reader.find_client(client);
  if (!state) {
    const std::vector<Field> fields = type_of(checkpoint.state).fields();
    if (std::ranges::count(fields, "sites", &Field::name) > 0)
      throw ValueError("{}: the clients' own models have stayed at the sites", model.string());
    throw ValueError("{}: no client {:?} has trained a model of its own by this round",
                     file->string(), client);
  }
  if (checkpoint.rounds_spent > 0)
    notices << "notice: a client's own model gets no noise, so epsilon does not cover it\n";
  Runtime runtime({.threads = 1, .seed = 0, .engine = options.engine});
  return with_context([&] { return file->string(); },
                      [&] {
                        return own_weights_in(checkpoint.state, checkpoint.weights.value(), *state,
                                              runtime);
                      });
}

/// The model in the file that the settings name, if they name one. If that is gone, or is not the
/// run's any more, `notices` says so.
std::optional<learning::Model> model_in_file(const Setting& top, const fs::path& run,
                                             std::ostream& notices) {
  const Setting table = top.get("model", Setting::Table());
  const Setting* key = table.find("path");
  if (key == nullptr) return std::nullopt;
  if (fs::exists(key->path())) {
    ModelFile file = read_model_file(key->path());
    const std::optional<RunRecord> record = run.empty() ? std::nullopt : read_run_record(run);
    if (!record || !record->identity.contains(kModelFile) ||
        record->identity.at(kModelFile) == identify_model_file(file)) {
      return std::move(file.model);
    }
  }
  notices << fmt::format(
      "notice: {} is gone or has changed, so any frozen tensors and tied names are left out\n",
      key->path().string());
  return std::nullopt;
}

}  // namespace

SavedModelOptions at_round(SavedModelOptions options, std::optional<int64_t> round) {
  if (round) {
    if (!fs::is_directory(model_of(options))) {
      throw ValueError("{}: --round chooses among the checkpoints of a run; name its folder",
                       model_of(options).string());
    }
    options.model = find_checkpoint(model_of(options), *round);
  }
  // An unfinished run has its own settings and encoding.
  if (const fs::path unfinished = options.source / layout::kUnfinished;
      is_same_file(run_of_model(options.model), unfinished)) {
    options.source = unfinished;
  }
  return options;
}

std::string export_model(const SavedModelOptions& options, const std::optional<std::string>& client,
                         const fs::path& file) {
  if (file.extension() != ".safetensors")
    throw ValueError("{}: expected a name that ends in .safetensors", file.string());
  check_output(file, {options.source, model_of(options)});
  std::ostringstream notices;
  write_model(file, exported_tensors(options, client, notices));
  return notices.str();
}

Value exported_tensors(const SavedModelOptions& options, const std::optional<std::string>& client,
                       std::ostream& notices) {
  const fs::path& model = model_of(options);
  const fs::path run = run_of_model(model);
  const bool names_experiment = options.source != model && !fs::is_directory(options.source);
  const auto settings = [&] {
    if (!names_experiment && run.empty()) {
      throw ValueError(
          "{}: it is not in its run's folder; name the experiment's file, and this "
          "one with --model",
          model.string());
    }
    return read_settings(
        names_experiment ? options.source : sound_file_of_run(run, layout::kExperiment),
        options.overrides);
  };
  Value weights = read_weights(options, [&] { return read_experiment(settings()); });
  const bool has_settings =
      names_experiment || (!run.empty() && fs::exists(run / layout::kExperiment));
  // A safetensors file has its frozen tensors already.
  const std::optional<learning::Model> whole = has_settings && (client || is_checkpoint_file(model))
                                                   ? model_in_file(settings(), run, notices)
                                                   : std::nullopt;
  if (client) {
    weights = own_weights_of(*client, options, notices);
  } else if (has_settings) {
    check_model_is_shared(read_traits(settings().get("train", Setting::Table())), model);
  }
  return whole ? saved_tensors(*whole, weights, notices) : weights;
}

Value read_weights(const SavedModelOptions& options,
                   const std::function<Experiment()>& experiment) {
  const fs::path& model = model_of(options);
  if (!is_checkpoint_file(model)) return read_model(model);
  const CheckpointReader reader(model);
  if (reader.checkpoint().weights) return *reader.checkpoint().weights;
  return with_context(
      [&] { return model.string() + ", whose version 1 is read with its experiment and data"; },
      [&] { return weights_in_state(reader.checkpoint(), experiment(), options); });
}

fs::path run_of_model(const fs::path& model) {
  if (model.empty() || fs::is_directory(model)) return model;
  fs::path folder = fs::absolute(model).lexically_normal().parent_path();
  if (model.filename() == layout::kModel) return folder;
  return is_checkpoint_file(model) && folder.filename() == layout::kCheckpoints
             ? folder.parent_path()
             : fs::path();
}

std::optional<fs::path> checkpoint_of_model(const fs::path& model) {
  if (is_checkpoint_file(model)) return model;
  const fs::path run = run_of_model(model);
  const std::optional<StoredRun> stored = run.empty() ? std::nullopt : read_finished_run(run);
  if (!stored) return std::nullopt;
  const RunRecord& record = stored->record;
  const fs::path file = checkpoint_in(run, record.best ? record.best->round : record.rounds_done());
  return fs::exists(file) ? std::optional(file) : std::nullopt;
}

void check_model_is_shared(const Traits& traits, const fs::path& model) {
  if (traits.has_shared_model || (run_of_model(model).empty() && !is_checkpoint_file(model)))
    return;
  throw ValueError(
      "{}: each client of this run has a model of its own. 'hansa export --client ID' writes one "
      "to a file, which --model takes, and in Python weights_of(ID) gives it",
      model.string());
}

}  // namespace hansa::program
