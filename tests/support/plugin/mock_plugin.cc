// A PJRT plugin for GPUs that computes nothing, and NVIDIA's driver with it. The variables MOCK_*
// say how it behaves, and a device's kind tells the options that its client was given.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "hansa/backends/xla/pjrt/c_api.h"

namespace hansa::xla::pjrt {

struct Fault {
  int code;
  std::string message;
};
struct Device {
  int number;
  std::string kind;
};
struct Client {
  std::vector<Device> devices;
  std::vector<Device*> handles;
};

namespace {

int setting(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value == nullptr ? usual : std::atoi(value);
}

Text text_of(std::string_view text) { return {text.data(), text.size()}; }

Api api;

template <typename Fields, auto kBody>
void define() {
  Fault* (*const function)(Sized<Fields>*) = [](Sized<Fields>* fields) -> Fault* {
    if constexpr (std::is_void_v<decltype(kBody(*fields))>) {
      kBody(*fields);
      return nullptr;
    } else {
      return kBody(*fields);
    }
  };
  api.functions[Fields::kSlot] = reinterpret_cast<void (*)()>(function);
}

Fault* create(ClientCreate& call) {
  if (setting("MOCK_FAILS", 0) != 0) return new Fault{9, "No visible GPU devices."};
  std::string kind;
  int only = -1;
  for (size_t index = 0; index < call.options.size; ++index) {
    const NamedValue& option = call.options.data[index];
    if (option.type == NamedValue::kInt64List) only = static_cast<int>(option.integers[0]);
    kind += std::string(option.name.data, option.name.size) + "=" +
            (option.type == NamedValue::kString  ? std::string(option.string, option.size)
             : option.type == NamedValue::kFloat ? std::to_string(option.real)
             : option.type == NamedValue::kBool  ? std::to_string(option.flag)
                                                 : std::to_string(only)) +
            " ";
  }
  call.client = new Client;
  for (int number = 0; number < setting("MOCK_GPUS", 2); ++number) {
    if (only >= 0 && number != only) continue;
    call.client->devices.push_back({number, kind + "card=" + std::to_string(number)});
  }
  for (Device& device : call.client->devices) call.client->handles.push_back(&device);
  return nullptr;
}

void attributes(PluginAttributes& call) {
  static std::array<int64_t, 3> version;
  static NamedValue value;
  version = {1, setting("MOCK_STABLEHLO", 13), 0};
  value = {.name = text_of("stablehlo_current_version"), .type = NamedValue::kInt64List, .size = 3};
  value.integers = version.data();
  call.attributes = {&value, 1};
}

/// The fault repeats the program, or the options if there is none.
Fault* compile(Compile& call) {
  const Text text = call.program->code.size > 0 ? call.program->code : call.options;
  return new Fault{3, std::string(text.data, text.size)};
}

const Device& device_of(const Description* description) {
  return *reinterpret_cast<const Device*>(description);
}

void define_all() {
  // clang-format off
  define<FaultDestroy, [](FaultDestroy& c) { delete c.fault; }>();
  define<FaultMessage, [](FaultMessage& c) { c.message = text_of(c.fault->message); }>();
  define<FaultCode, [](FaultCode& c) { c.code = c.fault->code; }>();
  define<PluginInitialize, [](PluginInitialize&) {}>();
  define<PluginAttributes, attributes>();
  define<ClientCreate, create>();
  define<PlatformVersion, [](PlatformVersion& c) { c.version = text_of("mock"); }>();
  define<ClientDevices, [](ClientDevices& c) { c.devices = {c.client->handles.data(), c.client->handles.size()}; }>();
  define<DeviceHardwareId, [](DeviceHardwareId& c) { c.id = c.device->number; }>();
  define<DeviceDescription, [](DeviceDescription& c) { c.description = reinterpret_cast<Description*>(c.device); }>();
  define<DescriptionId, [](DescriptionId& c) { c.id = device_of(c.description).number; }>();
  define<DescriptionKind, [](DescriptionKind& c) { c.kind = text_of(device_of(c.description).kind); }>();
  define<DeviceMemory, [](DeviceMemory& c) { c.limit = {1000, true}; }>();
  define<BufferFromHost, [](BufferFromHost&) { return new Fault{kResourceExhausted, "no room"}; }>();
  define<Compile, compile>();
  // clang-format on
}

}  // namespace

extern "C" const Api* GetPjrtApi() {
  static const Extension kGpu = {sizeof(Extension), Extension::kGpuCustomCall, nullptr};
  api = {.header = {sizeof(Api), &kGpu},
         .major = setting("MOCK_MAJOR", 0),
         .minor = setting("MOCK_MINOR", 81)};
  define_all();
  return &api;
}

extern "C" int cuInit(unsigned /*flags*/) { return setting("MOCK_DRIVER_STATUS", 0); }
extern "C" int cuDeviceGetCount(int* count) {
  *count = setting("MOCK_GPUS", 2);
  return 0;
}

}  // namespace hansa::xla::pjrt
