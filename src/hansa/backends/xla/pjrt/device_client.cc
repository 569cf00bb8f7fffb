#include "hansa/backends/xla/pjrt/device_client.h"

#include <numeric>

#include "hansa/backends/xla/pjrt/compile_options.h"
#include "hansa/backends/xla/pjrt/counters.h"
#include "hansa/backends/xla/pjrt/program_cache.h"
#include "hansa/base/environment.h"
#include "hansa/base/system.h"

namespace hansa::xla {
namespace {

namespace fs = std::filesystem;

class DeviceExecutable : public Executable {
 public:
  DeviceExecutable(pjrt::LoadedExecutable* loaded, const Place& place)
      : loaded_(loaded, {place.plugin}),
        program_(place.plugin->call(pjrt::LoadedProgram{loaded}).executable, {place.plugin}),
        place_(place),
        outputs_(place.plugin->call(pjrt::ExecutableOutputs{program_.get()}).count) {}

  std::vector<Tensor> run(std::span<const Tensor> arguments,
                          std::span<const TensorSpec> results) const override {
    if (results.size() != outputs_) {
      throw ExecutionError("an XLA program was to give {} tensors, but gives {}", results.size(),
                           outputs_);
    }
    std::vector<OwnedBuffer> buffers = execute(arguments);
    std::vector<Tensor> tensors;
    tensors.reserve(outputs_);
    for (size_t index = 0; index < outputs_; ++index) {
      tensors.push_back(tensor_over(std::move(buffers[index]), results[index], place_));
    }
    return tensors;
  }

  /// Nothing if the plugin cannot.
  std::optional<std::string> serialize() const {
    try {
      const pjrt::Serialize made = place_.plugin->call(pjrt::Serialize{program_.get()});
      const std::unique_ptr<void, void (*)(void*)> holder(made.holder, made.free_holder);
      return std::string(view_of(made.bytes));
    } catch (const ExecutionError&) {
      return std::nullopt;
    }
  }

 private:
  std::vector<OwnedBuffer> execute(std::span<const Tensor> arguments) const {
    const Plugin& plugin = *place_.plugin;
    std::vector<pjrt::Buffer*> inputs;
    inputs.reserve(arguments.size());
    for (const Tensor& argument : arguments) {
      inputs.push_back(buffer_of(argument, place_));
      HANSA_CHECK(inputs.back() != nullptr);
    }
    // A module from elsewhere may ask to reuse its arguments' memory.
    std::vector<int64_t> all(inputs.size());
    std::iota(all.begin(), all.end(), 0);
    pjrt::Sized<pjrt::ExecuteOptions> options({.not_donated = {all.data(), all.size()}});

    std::vector<pjrt::Buffer*> outputs(outputs_);
    std::vector<OwnedBuffer> owned;
    owned.reserve(outputs_);
    pjrt::Buffer* const* const input_list = inputs.data();
    pjrt::Buffer** const output_list = outputs.data();
    pjrt::Event* done = nullptr;
    plugin.call(
        pjrt::Execute{loaded_.get(), &options, &input_list, 1, inputs.size(), &output_list, &done});
    for (pjrt::Buffer* output : outputs) owned.push_back(OwnedBuffer(output, {&plugin}));
    plugin.await(done);
    ++counters::runs;
    return owned;
  }

  OwnedProgram loaded_;
  std::unique_ptr<pjrt::Executable, Plugin::Freer<pjrt::ExecutableDestroy>> program_;
  Place place_;
  size_t outputs_;
};

/// Hashing a plugin would take longer than most compilations.
std::string identity_of(const fs::path& file) {
  std::error_code ignored;
  return fmt::format("{} {} {}", file.string(), fs::file_size(file, ignored),
                     fs::last_write_time(file, ignored).time_since_epoch().count());
}

class DeviceClient : public Client {
 public:
  DeviceClient(const Place& place, Device device, std::vector<Device> devices,
               const fs::path& cuda_folder)
      : place_(place), device_(std::move(device)), devices_(std::move(devices)) {
    const Plugin& plugin = *place.plugin;
    pjrt::Description* about = plugin.call(pjrt::DeviceDescription{place.device}).description;
    kind_ = view_of(plugin.call(pjrt::DescriptionKind{about}).kind);
    options_ =
        compile_options(device_.type, plugin.call(pjrt::DescriptionId{about}).id, cuda_folder);
    target_ = ProgramCache::key_of(
        {identity_of(plugin.file()), kind_, options_, environment_variable("XLA_FLAGS"),
         environment_variable("LIBTPU_INIT_ARGS"), environment_variable("NVIDIA_TF32_OVERRIDE"),
         view_of(plugin.call(pjrt::PlatformVersion{place.client}).version),
         // The compiler for CPUs also cuts its loops for the number of cores.
         device_.type == "CPU" ? cpu_identity() + std::to_string(allowed_cpus().size()) : ""});
  }

  const Device& device() const override { return device_; }
  const std::vector<Device>& devices() const override { return devices_; }
  std::string description() const override { return kind_; }

  std::optional<int64_t> memory() const override {
    if (device_.type == "CPU") return std::nullopt;
    place_.plugin->check_process();
    try {
      const auto [bytes, is_set] = place_.plugin->call(pjrt::DeviceMemory{place_.device}).limit;
      return is_set ? std::optional(bytes) : std::nullopt;
    } catch (const ExecutionError&) {
      // A plugin need not keep such figures.
      return std::nullopt;
    }
  }

  bool holds(const Tensor& tensor) const override { return buffer_of(tensor, place_) != nullptr; }
  Tensor upload(const Tensor& tensor) const override {
    return holds(tensor) ? tensor : copy_to_device(tensor, place_);
  }

  std::shared_ptr<const Executable> compile(const std::string& program,
                                            Format format) const override {
    const std::string_view format_name = format == Format::kStableHlo ? "mlir" : "hlo";
    const ProgramCache cache;
    const std::string key = ProgramCache::key_of({target_, format_name, program});
    if (auto loaded = load(cache.find(key))) return loaded;

    const pjrt::Sized<pjrt::Program> code({text_of(program), text_of(format_name)});
    auto compiled = std::make_shared<DeviceExecutable>(
        place_.plugin->call(pjrt::Compile{place_.client, &code, text_of(options_)}).executable,
        place_);
    ++counters::compiled;
    if (cache.is_usable()) {
      if (const std::optional<std::string> bytes = compiled->serialize()) cache.add(key, *bytes);
    }
    return compiled;
  }

 private:
  /// Null if there are no bytes, or the plugin refuses them.
  std::shared_ptr<const Executable> load(const std::optional<std::string>& bytes) const {
    if (!bytes) return nullptr;
    try {
      auto loaded = std::make_shared<DeviceExecutable>(
          place_.plugin->call(pjrt::Deserialize{place_.client, text_of(*bytes)}).loaded, place_);
      ++counters::loaded;
      return loaded;
    } catch (const ExecutionError&) {
      return nullptr;
    }
  }

  Place place_;
  Device device_;
  std::vector<Device> devices_;
  std::string kind_;
  std::string options_;
  /// A hash of all but the program that decides what the compiler gives.
  std::string target_;
};

}  // namespace

Counts counts() {
  return {counters::compiled, counters::loaded, counters::runs, counters::bytes_to_device,
          counters::bytes_to_host};
}

std::shared_ptr<const Client> make_client(const Place& place, Device device,
                                          std::vector<Device> devices,
                                          const fs::path& cuda_folder) {
  return std::make_shared<DeviceClient>(place, std::move(device), std::move(devices), cuda_folder);
}

}  // namespace hansa::xla
