// Internal. A staged program's routines, cut into parts for the host and parts for a device.
#pragma once

#include <deque>

#include "hansa/base/threads.h"
#include "hansa/compiler/accelerator.h"
#include "hansa/runtime/routine_runner.h"

namespace hansa::internal {

using compiler::Column;

/// The host loads data, and runs what a device cannot. All that can run between two of its turns is
/// one program.
class SplitRoutine {
 public:
  /// If the device has the last turn, it sums the results at the places `summed`, each by its
  /// intrinsic. All of the arguments must outlive this object.
  SplitRoutine(const LoadedProgram& program, const compiler::Accelerator& accelerator,
               const compiler::Routine& routine,
               std::vector<std::pair<size_t, Intrinsic>> summed = {});

  bool uses_device() const;
  /// Whether some of the device's results go through the host, and back.
  bool returns_to_device() const;
  bool has_totals() const { return !summed_.empty(); }

  /// For the server. The host takes any part that the device will not.
  std::vector<Tensor> run_alone(const Party& party, std::vector<Tensor> arguments) const;
  /// As `DeviceRoutine::run`.
  std::optional<std::vector<Column>> run_together(std::span<const Party> parties,
                                                  std::vector<Column> arguments,
                                                  std::vector<Tensor>& totals,
                                                  ThreadPool& pool) const;
  /// As `DeviceRoutine::note_host_succeeded`.
  void note_host_succeeded() const;

 private:
  struct Part {
    /// It captures values of the whole routine, and its results are `outputs`.
    compiler::Routine routine;
    compiler::ValueIds outputs;
    /// Null for the host's.
    std::unique_ptr<compiler::DeviceRoutine> device;
  };
  using RunPart =
      std::function<std::optional<std::vector<Column>>(const Part&, std::vector<Column>)>;

  std::optional<std::vector<Column>> run(std::vector<Column> values, const RunPart& run_part) const;
  std::vector<Column> run_on_host(const Part& part, std::span<const Party> parties,
                                  const std::vector<Column>& arguments, ThreadPool* pool) const;

  const LoadedProgram& program_;
  const compiler::Accelerator& accelerator_;
  const compiler::Routine& routine_;
  std::vector<std::pair<size_t, Intrinsic>> summed_;
  std::deque<Part> parts_;
};

class DevicePlan {
 public:
  DevicePlan(const LoadedProgram& program, std::unique_ptr<compiler::Accelerator> accelerator);

  const SplitRoutine& server(const compiler::Stage& stage) const { return servers_[index(stage)]; }
  /// Its totals, if it has any, are the inputs of all the stage's trees.
  const SplitRoutine& clients(const compiler::Stage& stage) const { return clients_[index(stage)]; }
  /// The same with no totals.
  const SplitRoutine& apart(const compiler::Stage& stage) const { return apart_[index(stage)]; }

 private:
  size_t index(const compiler::Stage& stage) const { return &stage - first_stage_; }

  const compiler::Stage* first_stage_;
  std::unique_ptr<compiler::Accelerator> accelerator_;
  std::deque<SplitRoutine> servers_;
  std::deque<SplitRoutine> clients_;
  std::deque<SplitRoutine> apart_;
};

}  // namespace hansa::internal
