#include "hansa/base/interrupt.h"

#include <ctime>

namespace hansa {
namespace {

thread_local Interruption* covering = nullptr;

/// It is read before every op, and this clock takes a few nanoseconds.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

Interruption::Interruption(std::function<void()> poll)
    : poll_(std::move(poll)), due_(coarse_time() + kPeriod), outer_(exchange(this)) {}

Interruption::~Interruption() { exchange(outer_); }

void Interruption::stop(const std::exception_ptr& cause) {
  std::call_once(first_stop_, [&] { cause_ = cause; });
  stopped_.store(true, std::memory_order_release);
}

void Interruption::poll() {
  if (coarse_time() < due_.load(std::memory_order_relaxed)) return;
  if (!polls_here()) {
    const std::lock_guard lock(wake_mutex_);
    if (wake_) wake_();
    return;
  }
  try {
    poll_();
  } catch (...) {
    stop(std::current_exception());
  }
  due_ = coarse_time() + kPeriod;
}

void Interruption::check() {
  poll();
  if (stopped_.load(std::memory_order_acquire)) throw Interrupted(cause_);
}

void Interruption::wake_when_due(std::function<void()> wake) {
  const std::lock_guard lock(wake_mutex_);
  wake_ = std::move(wake);
}

Interruption* Interruption::current() { return covering; }

Interruption* Interruption::exchange(Interruption* interruption) {
  return std::exchange(covering, interruption);
}

}  // namespace hansa
