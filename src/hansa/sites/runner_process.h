// Internal. A site's handle on its runner: the child process that reads the data and runs programs,
// so that the site outlives a program that is killed for its time or its memory.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "hansa/sites/pipe.h"
#include "hansa/sites/runner.pb.h"

namespace hansa::sites {

/// The subcommand of this program that calls `be_runner`.
inline constexpr const char* kRunnerCommand = "site-runner";

/// Thrown when the site will not, or cannot, do a task.
struct Declined {
  /// For the coordinator. It tells nothing of the data.
  std::string reason;
  /// For the site's own logs, if there is more to say.
  std::string cause;
  wire::Refusal::Kind kind = wire::Refusal::OTHER;
};

class RunnerProcess {
 public:
  /// It is started when it is first needed. `on_wait` is as for a `Pipe`.
  RunnerProcess(const wire::RunnerSetup& setup, std::function<void()> on_wait);
  ~RunnerProcess() { stop(); }

  /// From now on, it may keep the site waiting for so long in all.
  void allow(double seconds);

  /// These throw `Declined` if it refuses, dies or runs out of time. After anything is thrown, call
  /// `stop`.
  void send(const wire::ToSite& message);
  wire::FromRunner receive();

  void stop();

 private:
  using Clock = std::chrono::steady_clock;

  void start();
  void check_time() const;
  /// Gives its status, as from `waitpid`.
  int reap();

  const std::string setup_;
  const std::function<void()> on_wait_;
  std::optional<Pipe> pipe_;
  pid_t child_ = 0;
  double allowed_ = 0;
  Clock::duration waited_{};
  Clock::time_point waiting_since_;
};

}  // namespace hansa::sites
