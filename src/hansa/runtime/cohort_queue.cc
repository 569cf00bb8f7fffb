#include "hansa/runtime/cohort_queue.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "hansa/base/interrupt.h"

namespace hansa::internal {
namespace {

// Long runs keep partial sums in one core's cache. They shrink towards the end of the cohort, so
// that the workers finish together.
constexpr size_t kLongestRun = 32;
constexpr size_t kRunsPerWorker = 8;
constexpr size_t kWindowPerWorker = 2;

}  // namespace

CohortQueue::CohortQueue(size_t count, size_t workers, bool ordered, std::span<const double> costs,
                         std::vector<size_t> skipped)
    : count_(count), workers_(workers), ordered_(ordered), early_(std::move(skipped)) {
  if (ordered || workers == 1 || costs.empty()) return;
  // A client that starts out of order leaves a partial sum waiting, so only a few for each worker
  // do.
  double total = std::accumulate(costs.begin(), costs.end(), 0.0);
  for (const size_t position : early_) total -= costs[position];
  const size_t runs = std::min(count - early_.size(), kRunsPerWorker * workers);
  const double least = total / static_cast<double>(runs);
  for (size_t position = 0; position < count; ++position) {
    if (costs[position] > least && !std::ranges::binary_search(early_, position))
      urgent_.push_back(position);
  }
  const auto added = early_.insert(early_.end(), urgent_.begin(), urgent_.end());
  std::ranges::inplace_merge(early_, added);
  std::ranges::stable_sort(urgent_, {}, [&](size_t position) { return costs[position]; });
}

std::optional<CohortQueue::Run> CohortQueue::take() {
  std::unique_lock lock(mutex_);
  const auto ready = [&] {
    return !ordered_ || failure_ || next_ >= count_ ||
           next_ < folded_ + kWindowPerWorker * workers_;
  };
  while (!moved_on_.wait_for(lock, Interruption::kPeriod, ready)) {
    lock.unlock();
    if (Interruption* interruption = Interruption::current()) interruption->poll();
    lock.lock();
  }
  // The clients before a failed one still run, so that the same error comes out every time.
  const size_t end = failure_ ? failed_position_ : count_;
  while (!urgent_.empty()) {
    const size_t position = urgent_.back();
    urgent_.pop_back();
    if (position < end) return Run{position, 1};
  }
  auto taken = std::ranges::lower_bound(early_, next_);
  for (; taken != early_.end() && *taken == next_; ++taken) ++next_;
  if (next_ >= end) return std::nullopt;
  const size_t room = (taken == early_.end() ? count_ : *taken) - next_;
  const size_t left = count_ - next_ - (early_.end() - taken);
  const size_t fair = left / (kRunsPerWorker * workers_);
  size_t size =
      ordered_ ? 1 : std::bit_floor(std::clamp<size_t>(fair, 1, std::min(room, kLongestRun)));
  while (next_ % size != 0) size /= 2;
  const Run run{next_, size};
  next_ += size;
  return run;
}

void CohortQueue::set_folded(size_t count) {
  const std::lock_guard lock(mutex_);
  folded_ = count;
  moved_on_.notify_all();
}

void CohortQueue::fail(size_t position) {
  const std::lock_guard lock(mutex_);
  if (!failure_ || position < failed_position_) {
    failure_ = std::current_exception();
    failed_position_ = position;
  }
  moved_on_.notify_all();
}

void CohortQueue::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace hansa::internal
