// Chooses the plugin that has a device.
#include <mutex>

#include "hansa/backends/xla/pjrt/installed.h"
#include "hansa/backends/xla/pjrt/platform.h"

namespace hansa::xla {
namespace {

namespace fs = std::filesystem;

/// The best first.
constexpr std::array kDeviceTypes = {"GPU", "TPU", "CPU"};

std::shared_ptr<const Client> client_of(const fs::path& plugin, std::string_view device_name) {
  static std::mutex mutex;
  // A tensor may be freed through its plugin while the process ends.
  static auto& platforms = *new std::map<fs::path, std::unique_ptr<Platform>>();
  const fs::path file = plugin_at(plugin);
  const std::lock_guard lock(mutex);
  std::unique_ptr<Platform>& platform = platforms[file];
  if (!platform) platform = std::make_unique<Platform>(file, device_name);
  return platform->client(device_name);
}

bool may_name(std::string_view device_name, const char* type) {
  constexpr int kMostDevices = 256;
  std::vector<Device> devices(kMostDevices, {type});
  for (int index = 0; index < kMostDevices; ++index) devices[index].index = index;
  try {
    find_device(device_name, devices);
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

}  // namespace

std::shared_ptr<const Client> open_client(const EngineOptions& options) {
  if (!options.xla.plugin.empty()) return client_of(options.xla.plugin, options.device);
  std::vector<std::string> faults;
  std::vector<std::string> remedies;
  for (const char* type : kDeviceTypes) {
    if (!may_name(options.device, type)) continue;
    remedies.push_back(fmt::format("for a {}, {}", type, how_to_install(type)));
    for (const fs::path& plugin : installed_plugins(type)) {
      try {
        std::shared_ptr<const Client> client = client_of(plugin, options.device);
        if (!faults.empty() && options.on_notice) {
          options.on_notice(fmt::format("XLA runs on the {} of {}, since {}", type,
                                        plugin.parent_path().filename().string(),
                                        join(faults, "; and ")));
        }
        return client;
      } catch (const FileError& error) {
        faults.emplace_back(error.what());
      }
    }
  }
  if (!faults.empty()) throw FileError("{}", join(faults, "; and "));
  if (remedies.empty()) {
    throw ValueError("there is no device {:?}; XLA's are named as CPU:0, GPU:0 and TPU:0 are",
                     options.device);
  }
  throw FileError("no XLA plugin is installed for that device: {}; or name one with --xla-plugin",
                  join(remedies, "; "));
}

}  // namespace hansa::xla
