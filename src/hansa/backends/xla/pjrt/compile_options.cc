#include "hansa/backends/xla/pjrt/compile_options.h"

#include <cstdint>

#include "hansa/base/environment.h"

namespace hansa::xla {
namespace {

// The numbers of the fields, from XLA's compile_options.proto and xla_data.proto.
enum CompileOptions { kBuildOptions = 3, kOverrides = 7 };
enum BuildOptions { kDeviceOrdinal = 1, kReplicas = 4, kPartitions = 5, kAssignment = 9 };
enum Assignment { kReplicaCount = 1, kComputationCount = 2, kComputationDevices = 3 };
enum ComputationDevices { kDeviceIds = 1 };
enum MapEntry { kKey = 1, kValue = 2 };
enum Override { kString = 1, kBool = 2 };

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string number_field(uint64_t field, int64_t value) {
  return varint(field << 3) + varint(static_cast<uint64_t>(value));
}

std::string bytes_field(uint64_t field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

/// A whole `DebugOptions` would set every other flag to zero instead of to its default.
std::string flag(const std::string& name, const std::string& value) {
  if (environment_variable("XLA_FLAGS").find("--" + name) != std::string::npos) return "";
  return bytes_field(kOverrides, bytes_field(kKey, name) + bytes_field(kValue, value));
}

}  // namespace

std::string compile_options(std::string_view device_type, int device_id,
                            const std::filesystem::path& cuda_folder) {
  const std::string assignment =
      number_field(kReplicaCount, 1) + number_field(kComputationCount, 1) +
      bytes_field(kComputationDevices, number_field(kDeviceIds, device_id));
  // With no ordinal the compiler takes the assigned device's, where zero would mean the first.
  std::string options = bytes_field(
      kBuildOptions, number_field(kDeviceOrdinal, -1) + number_field(kReplicas, 1) +
                         number_field(kPartitions, 1) + bytes_field(kAssignment, assignment));
  const std::string on = number_field(kBool, 1);
  const std::string off = number_field(kBool, 0);
  // Otherwise a cast to a narrower float and back may be dropped.
  options += flag("xla_allow_excess_precision", off);
  if (device_type == "CPU") {
    options += flag("xla_cpu_enable_fast_math", off) + flag("xla_cpu_enable_fast_min_max", off);
  } else if (device_type == "GPU") {
    // It rules out atomic sums, and the choice of a kernel by timing.
    options += flag("xla_gpu_deterministic_ops", on) + flag("xla_gpu_enable_fast_min_max", off);
    if (!cuda_folder.empty()) {
      options += flag("xla_gpu_cuda_data_dir", bytes_field(kString, cuda_folder));
    }
  }
  return options;
}

}  // namespace hansa::xla
