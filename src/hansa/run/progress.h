// Tells a person how a run is going.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

#include "hansa/run/round_result.h"

namespace hansa::program {

/// Such as "42s", "3m05s" or "2h10m".
std::string format_duration(double seconds);

/// Prints a line for the first and the last round, for each evaluation, and otherwise every few
/// seconds. Each `elapsed` is the seconds since the first round began.
class Progress {
 public:
  /// If `live`, `out` is a terminal, whose last line is rewritten as clients finish. A run that
  /// resumes has done `rounds_before`. Unless `tells_times`, no line tells how long rounds take.
  Progress(int64_t rounds, std::ostream& out, std::ostream& warnings, bool live,
           int64_t rounds_before = 0, bool tells_times = true)
      : rounds_(rounds),
        out_(out),
        warnings_(warnings),
        live_(live),
        rounds_before_(rounds_before),
        tells_times_(tells_times) {}
  ~Progress() { erase_live_line(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void clients_done(size_t done, size_t total, double elapsed);
  /// Also warns of rejected clients, a refused update and a round without examples.
  void round_done(const RoundResult& result, double elapsed, bool stops_early = false);

 private:
  std::string time_left(double rounds_done, double elapsed) const;
  void warn(const RoundResult& result);
  void erase_live_line();

  int64_t rounds_;
  std::ostream& out_;
  std::ostream& warnings_;
  bool live_;
  int64_t rounds_before_;
  bool tells_times_;
  int64_t rounds_done_ = rounds_before_;
  double last_line_at_ = 0;
  /// Set while a live line is on the screen.
  std::optional<double> live_line_at_;
  int64_t empty_rounds_ = 0;
};

}  // namespace hansa::program
