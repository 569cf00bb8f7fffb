#include <iostream>
#include <mutex>
#include <set>

#include "cli/commands.h"
#include "cli/proto_file.h"
#include "hansa/engine/registry.h"

namespace hansa::cli {
namespace {

std::string lines(std::string_view engine, const std::vector<Device>& devices) {
  std::string text;
  for (const Device& device : devices)
    text += fmt::format("{:<12}/device:{}:{}\n", engine, device.type, device.index);
  return text;
}

void list_devices(const TensorFlowOptions& options) {
  std::string text;
  for (const EngineDef& engine : engines()) {
    try {
      text += lines(engine.name, engine.make({.tensorflow = options}, {})->devices());
    } catch (const FileError& error) {
      if (engine.name == EngineKind::kTensorFlow && !options.library.empty()) throw;
      text += fmt::format("{:<12}none: {}\n", engine.name, error.what());
    }
  }
  print(text);
}

/// A sweep has a runtime for each run.
void tell_once(const std::string& notice) {
  static std::mutex mutex;
  static std::set<std::string> told;
  const std::lock_guard lock(mutex);
  if (told.insert(notice).second) std::cerr << "hansa: " << notice << '\n';
}

}  // namespace

void add_tensorflow_option(CLI::App& command, std::string& library) {
  command
      .add_option("--tensorflow", library,
                  "TensorFlow's package folder or C library (default: the package of python3)")
      ->type_name("PATH")
      ->check(check_not_empty);
}

void add_engine_options(CLI::App& command, EngineOptions& options) {
  options.on_notice = tell_once;
  std::vector<std::string> names = {EngineKind::kAuto};
  for (const EngineDef& engine : engines()) names.push_back(engine.name);
  const auto choose = [&options](const std::string& name) { options.kind = name; };
  command
      .add_option_function<std::string>("--engine", choose, "What runs the graphs (default: auto)")
      ->type_name("ENGINE")
      ->check(CLI::IsMember(names));
  command.add_option("--device", options.device, "Where they run, such as /CPU:0")
      ->type_name("NAME");
  add_tensorflow_option(command, options.tensorflow.library);
  command.add_flag("--allow-io", options.tensorflow.allow_io,
                   "Let ops that may touch files or the network reach TensorFlow");
}

void add_devices(CLI::App& app) {
  const auto options = std::make_shared<TensorFlowOptions>();
  CLI::App* command = app.add_subcommand("devices", "List each engine's devices");
  add_tensorflow_option(*command, options->library);
  command->callback([options] { list_devices(*options); });
}

}  // namespace hansa::cli
