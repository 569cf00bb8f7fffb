// Internal. What a plugin is told with each program.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hansa::xla {

/// A serialized `CompileOptionsProto` for one replica on the device with this id, whose results
/// are the same from run to run and keep their NaNs. It leaves a flag that `XLA_FLAGS` names to
/// that. `cuda_folder`, if not empty, holds `ptxas` and libdevice.
std::string compile_options(std::string_view device_type, int device_id,
                            const std::filesystem::path& cuda_folder);

}  // namespace hansa::xla
