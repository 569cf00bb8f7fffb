// Internal. Runs a routine of a staged program.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hansa/compiler/stages.h"
#include "hansa/engine/engine_chooser.h"
#include "hansa/runtime/arguments.h"

namespace hansa::internal {

class DevicePlan;

/// A staged program with its graphs loaded into an engine.
struct LoadedProgram : std::enable_shared_from_this<LoadedProgram> {
  /// Loads the graphs that the stages call, so a missing op is an error before anything runs.
  LoadedProgram(compiler::StagedProgram program, EngineChooser& engines);

  compiler::StagedProgram staged;
  std::vector<CallablePtr> callables;
  /// Null unless the engine runs whole routines on a device.
  std::shared_ptr<const DevicePlan> device;
};

/// Who is running a routine.
struct Party {
  uint64_t random_key = 0;
  /// Null inside a lazy sequence, which may outlive the call.
  const Arguments* arguments = nullptr;
  /// A client's position in the cohort.
  size_t position = 0;
};

/// One thread's registers for one routine. Running it again allocates nothing for them.
class RoutineRunner {
 public:
  RoutineRunner(const LoadedProgram& program, const compiler::Routine& routine);

  /// Fill these before each run.
  std::span<Tensor> parameters() { return std::span(values_).first(routine_.parameter_count); }
  /// The results stay valid until the next run, and may be moved from.
  std::span<Tensor> run(const Party& party);

 private:
  void execute(const compiler::Operation& operation, const Party& party);
  void reduce(const compiler::Operation& operation, const Party& party);

  const LoadedProgram& program_;
  const compiler::Routine& routine_;
  std::vector<Tensor> values_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<Tensor> results_;
  std::vector<Tensor> element_;
  /// For each operation that is a reduction, once it has run.
  std::vector<std::unique_ptr<RoutineRunner>> bodies_;
};

}  // namespace hansa::internal
