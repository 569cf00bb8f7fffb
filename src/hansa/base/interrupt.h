// Stops long work from outside, as Ctrl-C does in Python.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace hansa {

/// Thrown on each thread of work that was stopped. It is no `Error`, so nothing adds to it.
class Interrupted : public std::exception {
 public:
  explicit Interrupted(std::exception_ptr cause) { cause_ = std::move(cause); }

  const char* what() const noexcept override { return "interrupted"; }
  const std::exception_ptr& cause() const { return cause_; }

 private:
  std::exception_ptr cause_;
};

/// While one lives, it covers what its thread runs, and what that hands to a `ThreadPool`. The
/// runtime and the native engine then stop between two ops.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kPeriod{50};

  /// `poll` is called about once a period, on this thread only. It throws to stop the work.
  explicit Interruption(std::function<void()> poll);
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  /// Any thread may call it. The first cause is kept.
  void stop(const std::exception_ptr& cause);
  /// Polls if that is due, and does not throw. For a thread that waits for others.
  void poll();
  /// Polls if that is due, and throws `Interrupted` once the work is stopped.
  void check();

  bool polls_here() const { return std::this_thread::get_id() == owner_; }
  /// Internal. While the polling thread sleeps, the others call `wake` when a poll is due.
  void wake_when_due(std::function<void()> wake);

  /// The one that covers this thread, or null.
  static Interruption* current();
  /// Internal. Has `interruption` cover this thread, and gives the one that did.
  static Interruption* exchange(Interruption* interruption);

 private:
  std::function<void()> poll_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<std::chrono::nanoseconds> due_;
  std::mutex wake_mutex_;
  std::function<void()> wake_;
  Interruption* outer_;
  std::atomic<bool> stopped_ = false;
  std::once_flag first_stop_;
  std::exception_ptr cause_;
};

/// For a loop that may run long.
inline void check_interruption() {
  if (Interruption* interruption = Interruption::current()) interruption->check();
}

}  // namespace hansa
