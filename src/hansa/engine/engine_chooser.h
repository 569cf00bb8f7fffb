// Decides which engine runs each local computation.
#pragma once

#include "hansa/engine/registry.h"

namespace hansa {

/// Throws a `ValueError` that lists the names if there is none.
EngineDef engine_named(std::string_view name);

/// Whether the options name XLA, or set one of its own.
bool asks_for_xla(const EngineOptions& options);

/// It loads an engine only once that is needed. It is for one thread at a time.
class EngineChooser {
 public:
  /// Throws a `ValueError` if there is no such engine or device, which lists those that there are,
  /// and a `FileError` if the engine that was asked for cannot be loaded.
  explicit EngineChooser(EngineOptions options, const NativeOptions& native = {});

  /// Loads all the graphs of a computation, as `Engine::load_program` does. If some cannot run,
  /// throws a `ValueError` that lists the missing ops of them all.
  std::vector<CallablePtr> load(std::span<const GraphProgramPtr> programs);

  /// The engine that is tried first.
  const Engine& chosen() const { return *chosen_; }

 private:
  void choose_by_device();
  const Engine& engine_for_modules();
  void hand_over(std::span<const GraphProgramPtr> programs, std::vector<CallablePtr>& callables,
                 std::set<std::string> missing);
  void notify(const std::string& notice) const;

  EngineOptions options_;
  NativeOptions native_;
  std::shared_ptr<const Engine> chosen_;
  /// For the ops that the native engine lacks.
  std::shared_ptr<const Engine> spare_;
  /// For XLA computations.
  std::shared_ptr<const Engine> xla_;
  std::set<std::string> announced_;
};

}  // namespace hansa
