#include <iostream>
#include <limits>
#include <mutex>
#include <set>

#include "cli/commands.h"
#include "cli/proto_file.h"
#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/backends/xla/pjrt/installed.h"
#include "hansa/engine/registry.h"

namespace hansa::cli {
namespace {

std::string lines(std::string_view engine, const std::vector<Device>& devices) {
  std::string text;
  for (const Device& device : devices)
    text += fmt::format("{:<12}/device:{}:{}\n", engine, device.type, device.index);
  return text;
}

std::string lines_of_plugin(EngineOptions options) {
  const std::vector<Device> devices = xla::open_client(options)->devices();
  std::string text;
  for (const Device& device : devices) {
    options.device = to_string(device);
    text += fmt::format("{:<12}/device:{}:{}  {}\n", EngineKind::kXla, device.type, device.index,
                        xla::open_client(options)->description());
  }
  return text;
}

/// The engine itself would show only the best plugin's.
std::string lines_of_xla(const XlaOptions& options) {
  std::string text;
  for (const char* type : {"CPU", "GPU", "TPU"}) {
    if (!options.plugin.empty() || xla::installed_plugins(type).empty()) continue;
    try {
      text += lines_of_plugin({.device = type});
    } catch (const FileError& error) {
      text += fmt::format("{:<12}no {}: {}\n", EngineKind::kXla, type, error.what());
    }
  }
  return text.empty() ? lines_of_plugin({.xla = options}) : text;
}

void list_devices(const EngineOptions& options) {
  std::string text;
  for (const EngineDef& engine : engines()) {
    const bool is_xla = engine.name == EngineKind::kXla;
    try {
      text += is_xla ? lines_of_xla(options.xla)
                     : lines(engine.name, engine.make(options, {})->devices());
    } catch (const FileError& error) {
      if (engine.name == EngineKind::kTensorFlow && !options.tensorflow.library.empty()) throw;
      if (is_xla && !options.xla.plugin.empty()) throw;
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

void add_plugin_option(CLI::App& command, std::string& plugin) {
  command
      .add_option("--xla-plugin", plugin,
                  "A PJRT plugin's library or folder (default: one of python3's packages)")
      ->type_name("PATH")
      ->check(check_not_empty);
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
  command.add_option("--device", options.device, "Where they run, such as /GPU:0")
      ->type_name("NAME");
  add_plugin_option(command, options.xla.plugin);
  command
      .add_option("--group-size", options.xla.group_size,
                  "The most clients that XLA steps together (default: as many as fit)")
      ->type_name("N")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  add_tensorflow_option(command, options.tensorflow.library);
  command.add_flag("--allow-io", options.tensorflow.allow_io,
                   "Let ops that may touch files or the network reach TensorFlow");
}

void add_devices(CLI::App& app) {
  const auto options = std::make_shared<EngineOptions>();
  CLI::App* command = app.add_subcommand("devices", "List each engine's devices");
  add_plugin_option(*command, options->xla.plugin);
  add_tensorflow_option(*command, options->tensorflow.library);
  command->callback([options] { list_devices(*options); });
}

}  // namespace hansa::cli
