#include "hansa/run/weights_file.h"

#include "hansa/formats/safetensors.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/layout.h"
#include "hansa/run/run_files.h"
#include "hansa/run/stored_run.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVersionKey = "hansa_format_version";
/// Raise it when a name comes to stand for other elements.
constexpr const char* kModelFormatVersion = "1";

fs::path file_of_run(const fs::path& folder, const char* name) {
  if (fs::exists(folder / name)) return folder / name;
  throw ValueError("{}: the folder has no {}; {}", folder.string(), name,
                   has_diverged(folder) ? "its run diverged, and left no model"
                   : fs::exists(folder / layout::kUnfinished)
                       ? "finish its run first, with 'hansa train --resume', or name a checkpoint, "
                         "as with --round last"
                   : fs::exists(folder / layout::kModel)
                       ? "name the experiment's file, and the folder with --model"
                       : "expected one that 'hansa train' wrote");
}

}  // namespace

fs::path sound_file_of_run(const fs::path& folder, const char* name) {
  const std::optional<StoredRun> run = read_finished_run(folder);
  if (!run) return file_of_run(folder, name);
  const auto fail = [&](const char* damaged, std::string_view state) {
    throw ValueError(
        "{}: the file is {}. 'hansa train --resume' restores it from the checkpoint; to use what "
        "is "
        "there, name the file and not its folder: the experiment's, and the model's with --model",
        (folder / damaged).string(), state);
  };
  fs::path file = folder / name;
  if (run->lost_record) fail(layout::kRecord, "missing or damaged");
  if (!fs::exists(file)) fail(name, "missing");
  if (run->record.files.contains(name) && run->record.files.at(name) != checksum_of(file))
    fail(name, "not as the run wrote it");
  return file;
}

void write_model(const fs::path& file, const Value& weights) {
  std::map<std::string, Tensor> tensors;
  for (size_t index = 0; index < weights.size(); ++index) {
    tensors.emplace(weights.name(index), weights[index].tensor());
  }
  HANSA_CHECK(tensors.size() == weights.size());
  write_safetensors(file, tensors, {{kVersionKey, kModelFormatVersion}});
}

Value read_model(const fs::path& path) {
  if (is_checkpoint_file(path)) {
    const CheckpointReader reader(path);
    if (reader.checkpoint().weights) return *reader.checkpoint().weights;
    throw ValueError(
        "{}: a checkpoint of version 1 does not name its weights; 'hansa export' writes them to a "
        "file that does",
        path.string());
  }
  const fs::path file = fs::is_directory(path) ? sound_file_of_run(path, layout::kModel) : path;
  const Safetensors content = read_safetensors(file);
  const auto version = content.metadata.find(kVersionKey);
  if (version != content.metadata.end() && version->second != kModelFormatVersion) {
    throw ValueError("{}: the model has format version {:?}, and this Hansa reads version {}",
                     file.string(), version->second, kModelFormatVersion);
  }
  return Value::structure({content.tensors.begin(), content.tensors.end()});
}

}  // namespace hansa::program
