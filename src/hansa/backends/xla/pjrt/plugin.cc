#include "hansa/backends/xla/pjrt/plugin.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/backends/xla/pjrt/installed.h"
#include "hansa/base/system.h"

namespace hansa::xla {
namespace {

/// It put the table of functions in the order that has held since.
constexpr int kOldestMinor = 57;
/// The first with `tan`. All else that Hansa writes is older.
constexpr std::array<int64_t, 3> kOldestStableHlo = {1, 4, 0};
constexpr const char* kUpgrade = "upgrade its package with `pip install --upgrade`";

}  // namespace

Plugin::Plugin(std::filesystem::path file) : file_(std::move(file)), process_(getpid()) {
#ifdef __SANITIZE_ADDRESS__
  // AddressSanitizer ends the process rather than bind deeply.
  throw FileError("cannot load {} in a build with AddressSanitizer", file_.string());
#endif
  // A plugin has its own protobuf, LLVM and oneDNN.
  void* library = open_isolated_library(file_);
  if (library == nullptr) throw FileError("cannot load {}", dlerror());
  const auto get_api = reinterpret_cast<const pjrt::Api* (*)()>(dlsym(library, "GetPjrtApi"));
  if (get_api != nullptr) api_ = get_api();
  if (api_ == nullptr) {
    throw FileError("{} is not a PJRT plugin: it lacks GetPjrtApi", file_.string());
  }
  try {
    check_versions();
  } catch (const ExecutionError& error) {
    throw FileError("the plugin {} cannot start: {}", file_.string(), error.what());
  }
}

void Plugin::check_versions() const {
  if (api_->major != 0) {
    throw FileError(
        "the plugin {} has version {}.{} of PJRT's API, and Hansa knows only 0.x; upgrade Hansa, "
        "or install an older plugin",
        file_.string(), api_->major, api_->minor);
  }
  if (api_->minor < kOldestMinor || api_->header.struct_size < sizeof(pjrt::Api)) {
    throw FileError(
        "the plugin {} is too old: it has version 0.{} of PJRT's API, and Hansa needs 0.{}; {}",
        file_.string(), api_->minor, kOldestMinor, kUpgrade);
  }
  call(pjrt::PluginInitialize{});
  const auto [attributes, count] = call(pjrt::PluginAttributes{}).attributes;
  for (const pjrt::NamedValue& value : std::span(attributes, count)) {
    if (view_of(value.name) != "stablehlo_current_version") continue;
    if (value.type != pjrt::NamedValue::kInt64List) continue;
    const std::span version(value.integers, value.size);
    if (!std::ranges::lexicographical_compare(version, kOldestStableHlo)) return;
    throw FileError("the plugin {} is too old: it reads StableHLO {}, and Hansa needs {}; {}",
                    file_.string(), join(version, "."), join(kOldestStableHlo, "."), kUpgrade);
  }
}

bool Plugin::is_for_gpus() const {
  for (const pjrt::Extension* at = api_->header.extensions; at != nullptr; at = at->next) {
    if (at->type == pjrt::Extension::kGpuCustomCall) return true;
  }
  return false;
}

bool Plugin::is_forked() const { return getpid() != process_; }

void Plugin::check_process() const {
  if (!is_forked()) return;
  throw ExecutionError(
      "a forked process cannot use the XLA plugin that its parent has loaded; start the process "
      "afresh instead, as multiprocessing's method \"spawn\" does");
}

void Plugin::await(pjrt::Event* event) const {
  const std::unique_ptr<pjrt::Event, Freer<pjrt::EventDestroy>> owned(event, {this});
  if (event != nullptr) call(pjrt::EventAwait{event});
}

pjrt::Fault* Plugin::invoke(int slot, pjrt::Header* fields) const {
  if (slot == pjrt::FaultDestroy::kSlot || slot == pjrt::FaultMessage::kSlot) {
    reinterpret_cast<void (*)(void*)>(api_->functions[slot])(fields);
    return nullptr;
  }
  return reinterpret_cast<pjrt::Fault* (*)(void*)>(api_->functions[slot])(fields);
}

void Plugin::discard(pjrt::Fault* fault) const {
  if (fault != nullptr) free(pjrt::FaultDestroy{fault});
}

void Plugin::check(pjrt::Fault* fault) const {
  if (fault == nullptr) return;
  const std::unique_ptr<pjrt::Fault, Freer<pjrt::FaultDestroy>> owned(fault, {this});
  const std::string_view message = view_of(call(pjrt::FaultMessage{fault}).message);
  // A fault inside the compiler or a thunk may come wrapped in another, with only its words.
  if (call(pjrt::FaultCode{fault}).code == pjrt::kResourceExhausted ||
      message.find("RESOURCE_EXHAUSTED") != std::string_view::npos ||
      message.find("Out of memory") != std::string_view::npos) {
    throw OutOfDeviceMemory("the device is out of memory: {}", message);
  }
  // A plugin starts without its vendor's libraries, and misses them only when it compiles.
  for (const char* part : {"DNN library", "BLAS support", "ptxas", "libdevice"}) {
    if (message.find(part) == std::string_view::npos) continue;
    throw ExecutionError("XLA: {}; if CUDA's libraries are missing or too old, {} brings them",
                         message, how_to_install("GPU"));
  }
  throw ExecutionError("XLA: {}", message);
}

}  // namespace hansa::xla
