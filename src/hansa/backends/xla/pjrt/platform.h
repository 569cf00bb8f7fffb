// Internal. A plugin that has started, with its devices.
#pragma once

#include <filesystem>
#include <map>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/backends/xla/pjrt/plugin.h"

namespace hansa::xla {

/// A plugin fixes its devices at its first start, so a process has one of these for each. It must
/// never be destroyed, and is for one thread at a time.
class Platform {
 public:
  /// Throws a `FileError` that says what to install. One of a machine's several ranks starts only
  /// the GPU that `device_name` gives it, since starting one takes some of its memory.
  Platform(const std::filesystem::path& file, std::string_view device_name);

  /// Where the name leaves a choice, a rank takes the device of its number on the machine. Throws a
  /// `ValueError` if there is no such device.
  std::shared_ptr<const Client> client(std::string_view device_name);

 private:
  void start(std::string_view device_name, int known_gpus);
  void list_devices();

  std::filesystem::path cuda_folder_;
  std::unique_ptr<Plugin> plugin_;
  pjrt::Client* client_ = nullptr;
  std::vector<Device> devices_;
  /// By index, of the devices that were started.
  std::map<int, pjrt::Device*> handles_;
  std::map<int, std::shared_ptr<const Client>> clients_;
};

}  // namespace hansa::xla
