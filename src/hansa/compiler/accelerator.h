// Internal. What an engine offers if it runs whole routines on a device, for many parties at once.
#pragma once

#include <span>

#include "hansa/compiler/stages.h"

namespace hansa::compiler {

/// A value of several parties: a tensor for each, or one for them all.
using Column = std::vector<Tensor>;

inline const Tensor& member(const Column& column, size_t party) {
  return column[column.size() == 1 ? 0 : party];
}

/// Threads may run one at once.
class DeviceRoutine {
 public:
  virtual ~DeviceRoutine() = default;

  /// Runs the routine for the parties that have these random keys. The results that are summed are
  /// added to `totals`, which may start empty, and their columns stay empty. Gives nothing, and
  /// changes nothing, if the host must run it instead: for its shapes, or to tell of a fault.
  virtual std::optional<std::vector<Column>> run(std::span<const uint64_t> keys,
                                                 std::span<const Column> arguments,
                                                 std::vector<Tensor>& totals) const = 0;
  /// After `run` gave nothing: the host met no fault, so the user should hear why it was slow.
  virtual void note_host_succeeded() const = 0;
};

/// For one staged program, which must outlive it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual bool can_run(const Operation& operation) const = 0;
  /// Of a routine whose operations it can all run. Its first results are summed over the parties,
  /// by `totals`: `kMin`, `kMax`, or any other for a plain sum. The routine must outlive the
  /// result.
  virtual std::unique_ptr<DeviceRoutine> load(const Routine& routine,
                                              std::vector<Intrinsic> totals) const = 0;
  /// Whether a server's routine on these arguments is worth compiling.
  virtual bool is_worthwhile(const Routine& routine, std::span<const Column> arguments) const = 0;
};

/// A second base class of such an engine.
class AcceleratingEngine {
 public:
  virtual ~AcceleratingEngine() = default;
  /// `called` are the indices of the graphs that the stages call.
  virtual std::unique_ptr<Accelerator> accelerate(const StagedProgram& program,
                                                  std::span<const size_t> called) const = 0;
};

}  // namespace hansa::compiler
