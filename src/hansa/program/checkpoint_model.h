// The model of any round that has a checkpoint, whether or not its run has finished.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>

#include "hansa/program/experiment.h"
#include "hansa/program/saved_model.h"

namespace hansa::program {

inline constexpr int64_t kNewestRound = 0;

/// `options`, with the checkpoint of that round as its model. It is looked for in `model`, if that
/// is a folder, and else in `source`: among the finished run's, and then among those of an
/// unfinished run of the same experiment. Without a round, `model` stays. Throws a `ValueError`
/// that lists the rounds that have one.
SavedModelOptions at_round(SavedModelOptions options, std::optional<int64_t> round);

/// Writes the model as a safetensors file. `source` may be the model itself. With `client`, it is
/// that client's own model. It gives a line of text if the file lacks frozen tensors, or if no
/// epsilon covers it.
std::string export_model(const SavedModelOptions& options, const std::optional<std::string>& client,
                         const std::filesystem::path& file);

/// The tensors that `export_model` writes, and in `notices` the text that it gives.
Value exported_tensors(const SavedModelOptions& options, const std::optional<std::string>& client,
                       std::ostream& notices);

/// Internal. As `read_model`, but it also reads a checkpoint of version 1, for which it needs the
/// experiment and its training data.
Value read_weights(const SavedModelOptions& options, const std::function<Experiment()>& experiment);

/// Internal. The folder with the files of the run that a model is from; empty if there is none.
std::filesystem::path run_of_model(const std::filesystem::path& model);

/// Internal. The checkpoint with the clients' states that go with that model, if there is one.
std::optional<std::filesystem::path> checkpoint_of_model(const std::filesystem::path& model);

/// Internal. Throws a `ValueError` if the model is from a run that has only its clients' models.
void check_model_is_shared(const Traits& traits, const std::filesystem::path& model);

}  // namespace hansa::program
