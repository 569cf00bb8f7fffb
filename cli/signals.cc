#include "cli/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace hansa::cli {
namespace {

std::atomic<bool> is_heeded = false;
std::atomic<int> received = 0;
std::atomic<int64_t> first_at = 0;

void on_signal(int signal) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  int64_t first = 0;
  // `timeout` and `make` pass a signal on, so that one Ctrl-C may arrive twice.
  const bool insists =
      !first_at.compare_exchange_strong(first, milliseconds) && milliseconds - first > 1000;
  if (!is_heeded || insists) _exit(128 + signal);
  received = signal;
}

}  // namespace

std::function<bool()> catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // Under `nohup` it stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  // Ctrl-C also ends a `tee` that reads the progress, which must not end the saving.
  std::signal(SIGPIPE, SIG_IGN);
  return [] {
    is_heeded = true;
    return received != 0;
  };
}

Signalled signalled() {
  // Or another rank has had the signal.
  return {received != 0 ? received.load() : SIGTERM};
}

}  // namespace hansa::cli
