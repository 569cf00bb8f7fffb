// Internal. One device of a PJRT plugin. Threads may use all of this at once.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/engine/devices.h"
#include "hansa/engine/engine_options.h"
#include "hansa/tensor/tensor.h"

namespace hansa::xla {

class OutOfDeviceMemory : public ExecutionError {
 public:
  using ExecutionError::ExecutionError;
};

/// Of this process, over all its devices.
struct Counts {
  /// The programs that were compiled, and those that came from the cache on disk.
  int64_t compiled = 0;
  int64_t loaded = 0;
  int64_t runs = 0;
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
};
Counts counts();

class Executable {
 public:
  virtual ~Executable() = default;

  /// The arguments are on the device, and are left as they are. So are the results, which have the
  /// specs `results`, and are complete: a fault of the run is thrown here.
  virtual std::vector<Tensor> run(std::span<const Tensor> arguments,
                                  std::span<const TensorSpec> results) const = 0;
};

/// A tensor on the device has an owner that is not the host's, and keeps the client alive. Whatever
/// allocates there may throw `OutOfDeviceMemory`.
class Client {
 public:
  virtual ~Client() = default;

  virtual const Device& device() const = 0;
  /// All of the plugin's, from this one on.
  virtual const std::vector<Device>& devices() const = 0;
  /// Such as the name of the card.
  virtual std::string description() const = 0;
  /// The bytes that may be allocated. Nothing for a device that uses the host's memory.
  virtual std::optional<int64_t> memory() const = 0;

  /// Whether the tensor is on this device, with this shape: it is no view of one that is.
  virtual bool holds(const Tensor& tensor) const = 0;
  /// A copy on the device, unless it `holds` the tensor.
  virtual Tensor upload(const Tensor& tensor) const = 0;

  enum class Format { kStableHlo, kHloModuleProto };
  /// Looks in the cache on disk first, and adds to it.
  virtual std::shared_ptr<const Executable> compile(const std::string& program,
                                                    Format format = Format::kStableHlo) const = 0;
};

/// For `options.device` and `options.xla.plugin`. A process has one client for each device. Throws
/// a `FileError` if no plugin loads, and a `ValueError` if none has the device.
std::shared_ptr<const Client> open_client(const EngineOptions& options);

}  // namespace hansa::xla
