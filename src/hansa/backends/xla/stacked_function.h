// Internal. Runs a function for any number of clients, in groups that fit the device.
#pragma once

#include <atomic>

#include "hansa/backends/xla/group_program.h"

namespace hansa::xla {

/// It compiles a program for each form of its arguments and size of group. Those follow from the
/// call alone, unless memory ran out, so equal calls give equal bits.
class StackedFunction : public compiler::DeviceRoutine {
 public:
  StackedFunction(std::shared_ptr<Session> session, Function function)
      : session_(std::move(session)), function_(std::move(function)) {}

  /// Tells the user why, if it cannot be lowered.
  std::optional<std::vector<Column>> run(std::span<const uint64_t> keys,
                                         std::span<const Column> arguments,
                                         std::vector<Tensor>& totals) const override;
  void note_host_succeeded() const override;
  /// As `run`, but throws `Unlowerable`.
  std::optional<std::vector<Column>> insist(std::span<const uint64_t> keys,
                                            std::span<const Column> arguments,
                                            std::vector<Tensor>& totals) const;

 private:
  /// One call, as far as it has come.
  struct Attempt {
    std::span<const uint64_t> keys;
    std::vector<Column> arguments;
    std::vector<Tensor> totals;
    int64_t size = 1;
  };

  /// What is known of one form of the arguments.
  struct Form {
    std::vector<Capacity> capacities;
    std::optional<int64_t> client_bytes;
    std::optional<std::string> refusal;
  };

  void send_shared(std::vector<Column>& arguments) const;
  void shrink(OutOfDeviceMemory& error, int64_t size) const;
  std::optional<std::vector<Column>> feed_and_run(Attempt& attempt) const;
  std::optional<std::vector<Column>> run_groups(const Feeds& feeds, Attempt& attempt) const;
  int64_t group_size(const Feeds& feeds, Form& form, std::span<const uint64_t> keys) const;
  Packing pack(const Feeds& feeds, const Group& group, std::span<const uint64_t> keys,
               std::vector<Capacity>& capacities) const;

  std::shared_ptr<Session> session_;
  Function function_;

  mutable std::mutex mutex_;
  /// The arguments that shapes depend on.
  mutable std::set<size_t> constants_;
  /// For each argument, its last value from the host, which is not sent again.
  mutable std::vector<std::shared_ptr<const Session::Mirror>> mirrors_;
  mutable std::map<std::string, Form> forms_;
  /// By all that a program depends on.
  mutable std::map<std::string, GroupProgram> programs_;
  /// Lowered whenever the device runs out of memory.
  mutable int64_t most_clients_ = INT32_MAX;
  mutable std::atomic<bool> has_refused_ = false;
  mutable std::atomic<bool> failed_check_ = false;
};

}  // namespace hansa::xla
