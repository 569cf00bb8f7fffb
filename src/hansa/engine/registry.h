// The list of engines.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hansa/engine/engine.h"
#include "hansa/engine/engine_options.h"

namespace hansa {

struct EngineDef {
  /// As `--engine` takes it.
  std::string name;
  /// For messages, such as "TensorFlow".
  std::string title;
  /// Whether `EngineKind::kAuto` gives it the graphs with ops that the native engine lacks.
  bool takes_missing_ops = false;
  /// Throws a `FileError` if the engine cannot be loaded, and a `ValueError` if it lacks the
  /// device.
  std::function<std::shared_ptr<const Engine>(const EngineOptions&, const NativeOptions&)> make;
};

/// For the runtimes that are made from now on. Throws a `ValueError` if the name is taken.
void register_engine(EngineDef engine);

/// In the order in which `EngineKind::kAuto` asks them for a device. The native one is first.
std::vector<EngineDef> engines();

namespace internal {
/// Those of `backends/`.
std::vector<EngineDef> builtin_engines();
}  // namespace internal

}  // namespace hansa
