// A trained model on disk, and the experiment that gives it its layers and its data.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

#include "hansa/engine/engine_options.h"
#include "hansa/run/round_result.h"
#include "hansa/run/weights_file.h"

namespace hansa::program {

struct SavedModelOptions {
  /// The folder of a finished run, or an experiment file.
  std::filesystem::path source;
  /// As `read_model` takes it. It is needed with an experiment file.
  std::filesystem::path model;
  std::vector<std::string> overrides;
  /// Other examples, in the experiment's `data.format`. They are encoded as the model's training
  /// data was, which need not be there any more if the model is in its run's folder.
  std::filesystem::path data;
  int threads = 0;
  EngineOptions engine;
};

/// The files and folders that the two functions below may read.
std::vector<std::filesystem::path> inputs_of(const SavedModelOptions& options);

/// The metrics on `data` or else on the experiment's test and validation data, and each client's if
/// `per_client`. From a run's folder, clients have the local tensors that they ended with.
RoundResult evaluate_model(const SavedModelOptions& options, bool per_client,
                           std::ostream& warnings);

/// CSV with a row for each example of `data`, and with each class's probability if `every_class`.
/// Throws a `ValueError` if the model's output for one is not finite.
std::string predict_with_model(const SavedModelOptions& options, bool every_class,
                               std::ostream& warnings);

}  // namespace hansa::program
