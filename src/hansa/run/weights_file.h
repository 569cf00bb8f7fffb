// model.safetensors, and the other files of a finished run.
#pragma once

#include <filesystem>

#include "hansa/types/value.h"

namespace hansa::program {

/// `weights` is a flat struct of named tensors. The file appears only once it is whole.
void write_model(const std::filesystem::path& file, const Value& weights);
/// `path` is a safetensors file, from Hansa or elsewhere, a checkpoint, or the folder of a finished
/// run, whose model must be as the run wrote it.
Value read_model(const std::filesystem::path& path);

/// Internal. The path of a file in a finished run's folder. Throws a `ValueError` unless it is as
/// the run wrote it.
std::filesystem::path sound_file_of_run(const std::filesystem::path& folder, const char* name);

}  // namespace hansa::program
