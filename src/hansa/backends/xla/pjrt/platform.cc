#include "hansa/backends/xla/pjrt/platform.h"

#include <algorithm>
#include <cctype>

#include "hansa/backends/xla/pjrt/device_client.h"
#include "hansa/backends/xla/pjrt/installed.h"
#include "hansa/base/environment.h"

namespace hansa::xla {
namespace {

/// The rest is for the driver, for CUDA's libraries and for other frameworks in the process.
constexpr double kMemoryShare = 0.75;

/// A plugin reads its level of logging as it starts. TensorFlow reads the same variable, so it
/// does not stay set.
class Quiet {
 public:
  Quiet() : was_set_(std::getenv(kLevel) != nullptr) { setenv(kLevel, "3", 0); }
  Quiet(const Quiet&) = delete;
  ~Quiet() {
    if (!was_set_) unsetenv(kLevel);
  }

 private:
  static constexpr const char* kLevel = "TF_CPP_MIN_LOG_LEVEL";
  bool was_set_;
};

/// Among the ranks that a launcher has started on this machine.
struct LocalRank {
  int rank = 0;
  int size = 1;
};

LocalRank local_rank() {
  // mpirun comes first: under Slurm, its ranks also inherit the step of its own daemons. Slurm's
  // count, such as "4(x2),3", starts with that of the first machine.
  for (const auto& [rank, size] :
       {std::pair("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        std::pair("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        std::pair("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE")}) {
    const int count = std::atoi(environment_variable(size).c_str());
    const int own = std::max(0, std::atoi(environment_variable(rank).c_str()));
    if (count > 0) return {own, std::max(count, own + 1)};
  }
  return {};
}

Device device_of_rank(std::string_view name, std::vector<Device> devices, int rank) {
  // This lists them in their order if none fits.
  find_device(name, devices);
  std::rotate(devices.begin(), devices.begin() + rank % std::ssize(devices), devices.end());
  return find_device(name, devices);
}

/// `gpus` is empty if they are not known yet.
double memory_share(std::string_view name, const std::vector<Device>& gpus) {
  if (const std::string text = environment_variable("HANSA_XLA_MEMORY"); !text.empty()) {
    char* end = nullptr;
    const double share = std::strtod(text.c_str(), &end);
    if (*end == '\0' && share > 0 && share <= 1) return share;
    throw ValueError("HANSA_XLA_MEMORY must be above 0 and at most 1, got {:?}", text);
  }
  // A launcher that shows each rank one GPU has most likely given each its own.
  if (gpus.empty() || (gpus.size() == 1 && std::getenv("CUDA_VISIBLE_DEVICES") != nullptr)) {
    return kMemoryShare;
  }
  const LocalRank local = local_rank();
  const Device own = device_of_rank(name, gpus, local.rank);
  int sharers = 0;
  for (int rank = 0; rank < local.size; ++rank) sharers += device_of_rank(name, gpus, rank) == own;
  return kMemoryShare / sharers;
}

std::string device_type_of(std::string_view platform) {
  if (platform == "cuda" || platform == "rocm") return "GPU";
  std::string type(platform);
  for (char& letter : type) letter = static_cast<char>(std::toupper(letter));
  return type;
}

}  // namespace

Platform::Platform(const std::filesystem::path& file, std::string_view device_name) {
  const Quiet quiet;
  const int known_gpus = is_for_cuda(file) ? count_cuda_gpus() : 0;
  if (is_for_cuda(file)) cuda_folder_ = load_cuda_packages(file);
  plugin_ = std::make_unique<Plugin>(file);
  try {
    start(device_name, known_gpus);
    list_devices();
  } catch (const ExecutionError& error) {
    throw FileError("the plugin {} cannot start: {}{}", file.string(), error.what(),
                    plugin_->is_for_gpus()
                        ? "; it needs a driver and libraries of its own version. They come with " +
                              how_to_install("GPU")
                        : "");
  }
}

void Platform::start(std::string_view device_name, int known_gpus) {
  using pjrt::NamedValue;
  for (int index = 0; index < known_gpus; ++index) devices_.push_back({"GPU", index});
  std::vector<NamedValue> options;
  const auto add = [&](std::string_view name, NamedValue::Type type) -> NamedValue& {
    return options.emplace_back(NamedValue{.name = text_of(name), .type = type});
  };
  int64_t own_gpu = 0;
  if (plugin_->is_for_gpus()) {
    // This allocator grows as needed, and tells its limit.
    add("allocator", NamedValue::kString).string = "bfc";
    options.back().size = 3;
    add("preallocate", NamedValue::kBool).flag = false;
    add("memory_fraction", NamedValue::kFloat).real =
        static_cast<float>(memory_share(device_name, devices_));
    if (const LocalRank local = local_rank(); local.size > 1 && known_gpus > 1) {
      own_gpu = device_of_rank(device_name, devices_, local.rank).index;
      add("visible_devices", NamedValue::kInt64List).integers = &own_gpu;
    }
  }
  client_ = plugin_->call(pjrt::ClientCreate{{options.data(), options.size()}}).client;
}

void Platform::list_devices() {
  const std::string type =
      plugin_->is_for_gpus()
          ? "GPU"
          : device_type_of(view_of(plugin_->call(pjrt::PlatformName{client_}).name));
  const auto [handles, count] = plugin_->call(pjrt::ClientDevices{client_}).devices;
  if (count == 0) throw ExecutionError("it finds no device");
  // The plugin for CPUs shows the one processor several times.
  for (int at = 0; std::cmp_less(at, type == "CPU" ? 1 : count); ++at) {
    const int number = type == "GPU" ? plugin_->call(pjrt::DeviceHardwareId{handles[at]}).id : at;
    handles_[number < 0 ? at : number] = handles[at];
  }
  if (!devices_.empty()) return;
  for (const auto& [index, handle] : handles_) devices_.push_back({type, index});
}

std::shared_ptr<const Client> Platform::client(std::string_view device_name) {
  plugin_->check_process();
  const Device device = device_of_rank(device_name, devices_, local_rank().rank);
  const auto handle = handles_.find(device.index);
  if (handle == handles_.end()) {
    throw ValueError("this process has started {}:{}, and cannot use {}:{}; a rank has one device",
                     device.type, handles_.begin()->first, device.type, device.index);
  }
  std::shared_ptr<const Client>& client = clients_[device.index];
  if (!client) {
    std::vector<Device> all = devices_;
    std::rotate(all.begin(), std::ranges::find(all, device), all.end());
    client = make_client({plugin_.get(), client_, handle->second}, device, all, cuda_folder_);
  }
  return client;
}

}  // namespace hansa::xla
