#include "hansa/base/crew.h"

#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "hansa/base/denormals.h"

namespace hansa::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kSpin{100};
constexpr std::chrono::milliseconds kPatience{2};
constexpr std::chrono::milliseconds kLongestShift{20};

/// A caller takes a post from kReady to kOffered, and gives it back from there or from kDone.
enum class State { kEmpty, kSummoned, kReady, kReserved, kOffered, kRunning, kDone };

/// Spins, and then gives way to any thread that wants the core. On a busy machine that costs a
/// whole time slice, so the spin outlasts the usual difference between two parts.
template <typename Condition>
bool soon(const Condition& holds) {
  if (holds()) return true;
  for (const Clock::time_point end = Clock::now() + kSpin; Clock::now() < end;) {
    if (holds()) return true;
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

struct alignas(64) Crew::Post {
  std::atomic<State> state = State::kEmpty;
  const std::function<void(size_t)>* body = nullptr;
  size_t part = 0;
  bool flushes = false;
  std::exception_ptr failure;
  /// The caller's next post.
  Post* next = nullptr;

  bool moves(State from, State to) {
    return state == from && state.compare_exchange_strong(from, to);
  }

  void run() {
    const DenormalMode mode(flushes);
    try {
      (*body)(part);
    } catch (...) {
      failure = std::current_exception();
    }
    state = State::kDone;
  }
};

Crew::Crew(size_t threads) : threads_(threads), posts_(threads - 1) {}

Crew::~Crew() = default;

void Crew::share(size_t parts, const std::function<void(size_t)>& body,
                 const std::function<void(size_t)>& summon) {
  // Posts are taken in order, so that a helper meets the same part of the same weights again.
  Post* taken = nullptr;
  size_t own = parts, missing = parts - 1;
  for (size_t index = 0; index < posts_.size() && missing > 0; ++index) {
    Post& post = posts_[index];
    if (post.moves(State::kReady, State::kReserved)) {
      post.body = &body;
      post.part = --own;
      post.flushes = flushes_denormals();
      post.next = std::exchange(taken, &post);
      post.state = State::kOffered;
      --missing;
    } else if (post.state == State::kSummoned) {
      --missing;
    } else if (busy + helpers_ < threads_ && post.moves(State::kEmpty, State::kSummoned)) {
      ++helpers_;
      summon(index);
      --missing;
    }
  }

  std::exception_ptr failure;
  try {
    for (size_t part = 0; part < own; ++part) body(part);
  } catch (...) {
    failure = std::current_exception();
  }
  while (taken != nullptr) {
    Post& post = *std::exchange(taken, taken->next);
    // The system may have given the helper's core to another program.
    if (post.moves(State::kOffered, State::kRunning)) post.run();
    while (!soon([&] { return post.state == State::kDone; })) {
    }
    if (post.failure) failure = std::exchange(post.failure, nullptr);
    post.state = State::kReady;
  }
  if (failure) std::rethrow_exception(failure);
}

void Crew::serve(size_t index) {
  Post& post = posts_[index];
  const Clock::time_point start = Clock::now();
  Clock::time_point last_part = start;
  post.state = State::kReady;
  while (true) {
    if (soon([&] { return post.moves(State::kOffered, State::kRunning); })) {
      post.run();
      last_part = Clock::now();
      // The caller gives the post back when its own part is done, and may offer the next at once.
      if (last_part - start < kLongestShift) continue;
      while (!soon([&] { return post.state != State::kDone; })) {
      }
    }
    const Clock::time_point now = Clock::now();
    const bool leaves = now - last_part > kPatience || now - start > kLongestShift || busy == 0 ||
                        busy + helpers_ > threads_;
    if (leaves && post.moves(State::kReady, State::kEmpty)) break;
  }
  --helpers_;
}

}  // namespace hansa::internal
