// Internal. Runs a function for any number of clients, in groups that fit the device.
#pragma once

#include "hansa/backends/xla/group_program.h"

namespace hansa::xla {

/// It compiles a program for each form of its arguments and size of group. Both follow from the
/// call alone, unless memory ran out, so equal calls give equal bits.
class StackedFunction : public compiler::DeviceRoutine {
 public:
  StackedFunction(std::shared_ptr<Session> session, Function function)
      : session_(std::move(session)), function_(std::move(function)) {}

  /// Tells the user why, if it cannot be lowered.
  std::optional<std::vector<Column>> run(std::span<const uint64_t> keys,
                                         std::span<const Column> arguments,
                                         std::vector<Tensor>& totals) const override;
  /// Throws `Unlowerable` instead.
  std::optional<std::vector<Column>> insist(std::span<const uint64_t> keys,
                                            std::span<const Column> arguments,
                                            std::vector<Tensor>& totals) const;

 private:
  std::optional<std::vector<Column>> run_groups(std::span<const uint64_t> keys,
                                                std::span<const Column> arguments,
                                                std::vector<Tensor>& totals, int64_t& size) const;
  int64_t group_size(const Feeds& feeds, const std::string& form,
                     std::span<const uint64_t> keys) const;
  Packing pack(const Feeds& feeds, const Group& group, std::span<const uint64_t> keys,
               std::vector<Capacity>& capacities) const;

  std::shared_ptr<Session> session_;
  Function function_;

  mutable std::mutex mutex_;
  /// The arguments that shapes depend on.
  mutable std::set<size_t> constants_;
  /// By the arguments' form.
  mutable std::map<std::string, std::vector<Capacity>> capacities_;
  mutable std::map<std::string, int64_t> client_bytes_;
  mutable std::map<std::string, std::string> refusals_;
  /// By all that a program depends on.
  mutable std::map<std::string, GroupProgram> programs_;
  /// Lowered whenever the device runs out of memory.
  mutable int64_t most_clients_ = INT32_MAX;
};

}  // namespace hansa::xla
