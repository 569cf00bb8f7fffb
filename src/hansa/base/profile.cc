#include "hansa/base/profile.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <map>
#include <mutex>

#include "hansa/base/error.h"

namespace hansa {
namespace {

constexpr size_t kMostSpans = 50'000;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

using Totals = std::map<std::pair<Profile::Level, std::string>, Profile::Total>;

void add(Totals& totals, const Profile::Total& more) {
  const auto [found, is_new] = totals.try_emplace({more.level, more.name}, more);
  if (is_new) return;
  found->second.count += more.count;
  found->second.seconds += more.seconds;
  found->second.own_seconds += more.own_seconds;
}

}  // namespace

/// One thread's.
struct Profile::Log {
  struct Open {
    Span span;
    double inner_seconds = 0;
  };

  int thread = 0;
  std::vector<Open> open;
  Totals totals;
  std::array<std::vector<Span>, 4> kept;
};

struct Profile::State {
  static inline std::atomic<uint64_t> made = 0;

  uint64_t number = ++made;
  double start = now();
  std::mutex mutex;
  std::list<Log> logs;
  /// The open span of level `kRound`. It changes only while no other thread works.
  std::string part;
};

Profile::Profile() : state_(std::make_unique<State>()) {
  Profile* none = nullptr;
  if (!active_.compare_exchange_strong(none, this))
    throw ValueError("another profile is being taken");
}

Profile::~Profile() { active_ = nullptr; }

Profile::Log& Profile::open(Level level, std::string name) {
  State& state = *active_.load()->state_;
  thread_local uint64_t owner = 0;
  thread_local Log* log = nullptr;
  if (owner != state.number) {
    const std::lock_guard lock(state.mutex);
    log = &state.logs.emplace_back(Log{static_cast<int>(state.logs.size())});
    owner = state.number;
  }
  if (level == Level::kRound) state.part = name + ": ";
  log->open.push_back({{level, std::move(name), log->thread}});
  log->open.back().span.start_seconds = now() - state.start;
  return *log;
}

void Profile::close(Log& log) {
  const double end = now();
  State& state = *active_.load()->state_;
  auto [span, inner_seconds] = std::move(log.open.back());
  log.open.pop_back();
  span.seconds = end - state.start - span.start_seconds;
  if (span.level == Level::kRound) state.part.clear();
  add(log.totals, {span.level, state.part + (span.level == Level::kClient ? "clients" : span.name),
                   1, span.seconds, span.seconds - inner_seconds});
  const double start = span.start_seconds;
  std::vector<Span>& kept = log.kept[static_cast<size_t>(span.level)];
  if (kept.size() < kMostSpans) kept.push_back(std::move(span));
  // This bookkeeping is not the outer span's own work either.
  if (!log.open.empty()) log.open.back().inner_seconds += now() - state.start - start;
}

std::vector<Profile::Total> Profile::totals() const {
  Totals all;
  for (const Log& log : state_->logs) {
    for (const auto& entry : log.totals) add(all, entry.second);
  }
  std::vector<Total> totals;
  for (auto& entry : all) totals.push_back(std::move(entry.second));
  std::ranges::stable_sort(totals, std::greater(), &Total::seconds);
  return totals;
}

std::vector<Profile::Span> Profile::spans() const {
  std::vector<Span> spans;
  for (const Log& log : state_->logs) {
    for (const std::vector<Span>& kept : log.kept)
      spans.insert(spans.end(), kept.begin(), kept.end());
  }
  return spans;
}

}  // namespace hansa
