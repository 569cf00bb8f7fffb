// Internal. The `Client` of one device.
#pragma once

#include <filesystem>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/backends/xla/pjrt/device_buffer.h"

namespace hansa::xla {

/// `cuda_folder` is as for `compile_options`.
std::shared_ptr<const Client> make_client(const Place& place, Device device,
                                          std::vector<Device> devices,
                                          const std::filesystem::path& cuda_folder);

}  // namespace hansa::xla
