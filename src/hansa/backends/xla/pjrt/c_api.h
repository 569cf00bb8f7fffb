// Internal. The part of PJRT's C API that Hansa calls, as of its version 0.81. The structs leave
// out the two fields that each starts with, which `Sized` adds. tests/python/xla/test_layout.py
// holds all of this to the plugin's own header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hansa::xla::pjrt {

struct Buffer;
struct Client;
struct Description;
struct Device;
struct Event;
struct Executable;
struct Fault;
struct LoadedExecutable;

struct Header {
  size_t struct_size;
  const struct Extension* extensions = nullptr;
};

/// A plugin refuses a struct that is shorter than in its own version of the API, and takes a longer
/// one. Versions only append fields, so zeros at the end stand for those of later versions.
template <typename Fields>
struct Sized : Header, Fields {
  explicit Sized(const Fields& fields = {}) : Header{sizeof(Sized)}, Fields(fields) {}
  std::array<uint64_t, 32> later_fields{};
};

struct Extension {
  /// Only the plugins for GPUs have this one.
  static constexpr int kGpuCustomCall = 0;
  size_t struct_size;
  int type;
  const Extension* next;
};

template <typename T>
struct List {
  const T* data;
  size_t size;
};
using Text = List<char>;

/// It stands in arrays, so its size is fixed.
struct NamedValue {
  enum Type : int { kString, kInt64, kInt64List, kFloat, kBool };
  Header header = {sizeof(NamedValue)};
  Text name;
  Type type;
  union {
    int64_t integer;
    const char* string;
    const int64_t* integers;
    float real;
    bool flag;
  };
  size_t size = 1;
};

// clang-format off
enum class ElementType : int {
  kInvalid, kPred, kS8, kS16, kS32, kS64, kU8, kU16, kU32, kU64, kF16, kF32, kF64, kBF16, kC64, kC128
};
inline constexpr int kResourceExhausted = 8;
inline constexpr int kImmutableUntilTransferCompletes = 1;

struct Program { Text code; Text format; };
/// In its tiled form, which with no tiles is an order of the dimensions.
struct Layout {
  Header tiled; List<int64_t> minor_to_major; const int64_t* tile_dims; List<size_t> tile_ranks;
  int type;
};
struct ExecuteOptions {
  void* send_callbacks; void* recv_callbacks; size_t sends; size_t recvs; int launch_id;
  List<int64_t> not_donated; void* context; const char* call_location; size_t tasks; int* task_ids;
  int64_t* incarnation_ids;
};

// Each of these is a function's arguments, then its results. `kSlot` is its place in `Api`.
struct FaultDestroy { static constexpr int kSlot = 0; Fault* fault; };
struct FaultMessage { static constexpr int kSlot = 1; Fault* fault; Text message; };
struct FaultCode { static constexpr int kSlot = 2; Fault* fault; int code; };
struct PluginInitialize { static constexpr int kSlot = 3; };
struct PluginAttributes { static constexpr int kSlot = 4; List<NamedValue> attributes; };
struct EventDestroy { static constexpr int kSlot = 5; Event* event; };
struct EventAwait { static constexpr int kSlot = 8; Event* event; };
struct ClientCreate {
  static constexpr int kSlot = 10;
  List<NamedValue> options; std::array<void*, 4> store; Client* client;
  std::array<void*, 2> store_try_get;
};
struct PlatformName { static constexpr int kSlot = 12; Client* client; Text name; };
struct PlatformVersion { static constexpr int kSlot = 14; Client* client; Text version; };
struct ClientDevices { static constexpr int kSlot = 16; Client* client; List<Device*> devices; };
struct Compile {
  static constexpr int kSlot = 20;
  Client* client; const Sized<Program>* program; Text options; LoadedExecutable* executable;
};
struct BufferFromHost {
  static constexpr int kSlot = 22;
  Client* client; const void* data; ElementType type; List<int64_t> dims; List<int64_t> strides;
  int semantics; Device* device; void* memory; void* layout; Event* done; Buffer* buffer;
};
struct DescriptionId { static constexpr int kSlot = 23; Description* description; int id; };
struct DescriptionKind { static constexpr int kSlot = 26; Description* description; Text kind; };
struct DeviceDescription { static constexpr int kSlot = 29; Device* device; Description* description; };
struct DeviceHardwareId { static constexpr int kSlot = 31; Device* device; int id; };
struct DeviceMemory {
  static constexpr int kSlot = 34;
  struct Figure { int64_t value; bool is_set; };
  Device* device; int64_t in_use; std::array<Figure, 3> earlier; Figure limit;
  std::array<Figure, 6> later;
};
struct ExecutableDestroy { static constexpr int kSlot = 40; Executable* executable; };
struct ExecutableOutputs { static constexpr int kSlot = 44; Executable* executable; size_t count; };
struct Serialize {
  static constexpr int kSlot = 49;
  Executable* executable; Text bytes; void* holder; void (*free_holder)(void*);
};
struct LoadedDestroy { static constexpr int kSlot = 50; LoadedExecutable* loaded; };
struct LoadedProgram { static constexpr int kSlot = 51; LoadedExecutable* loaded; Executable* executable; };
struct Execute {
  static constexpr int kSlot = 55;
  LoadedExecutable* loaded; Sized<ExecuteOptions>* options; Buffer* const* const* arguments;
  size_t devices; size_t argument_count; Buffer** const* results; Event** done; Device* device;
};
struct Deserialize {
  static constexpr int kSlot = 56;
  Client* client; Text bytes; LoadedExecutable* loaded; Text options;
};
struct BufferDestroy { static constexpr int kSlot = 58; Buffer* buffer; };
struct BufferType { static constexpr int kSlot = 59; Buffer* buffer; ElementType type; };
struct BufferDims { static constexpr int kSlot = 60; Buffer* buffer; List<int64_t> dims; };
struct BufferToHost {
  static constexpr int kSlot = 70;
  Buffer* buffer; const Sized<Layout>* layout; void* data; size_t bytes; Event* done;
};
struct BufferReady { static constexpr int kSlot = 72; Buffer* buffer; Event* ready; };
// clang-format on

/// What `GetPjrtApi` points to. A plugin's own table goes on after these.
struct Api {
  Header header;
  Header version;
  int major;
  int minor;
  std::array<void (*)(), BufferReady::kSlot + 1> functions;
};

}  // namespace hansa::xla::pjrt
