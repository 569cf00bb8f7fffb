// Which engine runs local computations, and where.
#pragma once

#include <functional>
#include <string>

namespace hansa {

struct TensorFlowOptions {
  /// The `tensorflow` package's folder, or a library with TensorFlow's C API. If empty, the package
  /// that `python3` would import.
  std::string library;
  /// Lets every op through. Otherwise only those known to touch neither files nor the network pass.
  bool allow_io = false;
};

struct XlaOptions {
  /// A PJRT plugin's library, or its folder. If empty, an installed one that has the device.
  std::string plugin;
  /// The most clients that step together. Zero leaves it to the device's memory.
  int group_size = 0;
  /// Sends even the graphs that are quicker on the host to the device.
  bool every_graph = false;
};

/// `kAuto`, or the name of one of `engines()`.
struct EngineKind {
  /// The native engine, but another for a graph with an op that the native engine lacks, and for
  /// all graphs if only another has the device.
  static constexpr const char* kAuto = "auto";
  static constexpr const char* kNative = "native";
  static constexpr const char* kTensorFlow = "tensorflow";
  static constexpr const char* kXla = "xla";

  EngineKind(const char* engine) : name(engine) {}
  EngineKind(std::string engine) : name(std::move(engine)) {}
  bool operator==(const EngineKind&) const = default;

  std::string name;
};

struct EngineOptions {
  EngineKind kind = EngineKind::kAuto;
  /// As for `find_device`.
  std::string device;
  TensorFlowOptions tensorflow;
  /// Told why `kAuto` turned to another engine. No op is named twice.
  std::function<void(const std::string& notice)> on_notice;
  XlaOptions xla;
};

}  // namespace hansa
