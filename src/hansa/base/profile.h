// Where the time goes: spans of work, recorded on every thread while a `Profile` lives.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace hansa {

/// At most one lives at a time. Make and destroy it while no computation runs.
class Profile {
 public:
  enum class Level : uint8_t { kRound, kStage, kClient, kOp };

  struct Span {
    Level level;
    std::string name;
    int thread;
    /// From the profile's start.
    double start_seconds;
    double seconds;
  };

  /// All spans of one name; for clients, of any name. The name of a stage or an op starts with that
  /// of the part of a round that it ran in.
  struct Total {
    Level level;
    std::string name;
    int64_t count = 0;
    double seconds = 0;
    /// Less the time in the spans within them, on their own thread.
    double own_seconds = 0;
  };

  /// Throws a `ValueError` if another lives.
  Profile();
  ~Profile();

  /// The longest first.
  std::vector<Total> totals() const;
  /// Of each level, only a thread's first 50,000 are kept.
  std::vector<Span> spans() const;

 private:
  friend class ProfiledSpan;
  struct Log;
  struct State;
  static inline std::atomic<Profile*> active_ = nullptr;

  static Log& open(Level level, std::string name);
  static void close(Log& log);

  std::unique_ptr<State> state_;
};

/// Records the time until it goes. Without a profile it does nothing, and `name` is not called.
class ProfiledSpan {
 public:
  template <typename Name>
  ProfiledSpan(Profile::Level level, const Name& name) {
    if (Profile::active_.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
      log_ = &Profile::open(level, name());
  }
  ~ProfiledSpan() {
    if (log_ != nullptr) Profile::close(*log_);
  }
  ProfiledSpan(const ProfiledSpan&) = delete;
  ProfiledSpan& operator=(const ProfiledSpan&) = delete;

 private:
  Profile::Log* log_ = nullptr;
};

}  // namespace hansa
