// Internal. A loaded PJRT plugin, and calls of it that throw its faults.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "hansa/backends/xla/pjrt/c_api.h"

namespace hansa::xla {

inline std::string_view view_of(pjrt::Text text) { return {text.data, text.size}; }
inline pjrt::Text text_of(std::string_view text) { return {text.data(), text.size()}; }

/// The library is never unloaded, since its threads run until the process ends.
class Plugin {
 public:
  /// Throws a `FileError` if the file is no plugin, or one that is too old.
  explicit Plugin(std::filesystem::path file);

  const std::filesystem::path& file() const { return file_; }
  bool is_for_gpus() const;
  /// Throws an `ExecutionError` in a forked child, which has none of the plugin's threads.
  void check_process() const;

  /// Gives the fields back with the results filled in. Throws `OutOfDeviceMemory`, or else an
  /// `ExecutionError`.
  template <typename Fields>
  Fields call(const Fields& fields) const {
    pjrt::Sized<Fields> sized(fields);
    check_process();
    check(invoke(Fields::kSlot, &sized));
    return static_cast<const Fields&>(sized);
  }
  /// For the functions that free something. It does nothing in a forked child.
  template <typename Fields>
  void free(const Fields& fields) const noexcept {
    pjrt::Sized<Fields> sized(fields);
    if (!is_forked()) discard(invoke(Fields::kSlot, &sized));
  }
  /// Frees the event once it has happened, and throws its fault.
  void await(pjrt::Event* event) const;

  /// Frees a handle with the function that takes `Fields`.
  template <typename Fields>
  struct Freer {
    const Plugin* plugin = nullptr;
    void operator()(auto* handle) const { plugin->free(Fields{handle}); }
  };

 private:
  bool is_forked() const;
  pjrt::Fault* invoke(int slot, pjrt::Header* fields) const;
  void check(pjrt::Fault* fault) const;
  void discard(pjrt::Fault* fault) const;
  void check_versions() const;

  std::filesystem::path file_;
  int process_;
  const pjrt::Api* api_ = nullptr;
};

using OwnedBuffer = std::unique_ptr<pjrt::Buffer, Plugin::Freer<pjrt::BufferDestroy>>;
using OwnedProgram = std::unique_ptr<pjrt::LoadedExecutable, Plugin::Freer<pjrt::LoadedDestroy>>;

}  // namespace hansa::xla
