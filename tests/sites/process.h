// The real `hansa` program, running in the background.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace hansa::sites {

using Words = std::vector<std::string>;

/// Polls `is_done` for far longer than it should take, and gives its last answer.
bool eventually(const std::function<bool()>& is_done);

class Process {
 public:
  /// Both its outputs go to the file `log`.
  Process(const Words& arguments, std::filesystem::path log);
  /// Kills it, and shows its output if the test has failed.
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  std::string output() const;
  /// Waits until it has printed `text`, or has ended without.
  bool says(const std::string& text);
  /// Waits for its end. The code is above 128 if a signal ended it, and -1 if nothing did.
  int exit_code();
  void signal(int number) const;

 private:
  bool has_ended();

  std::filesystem::path log_;
  pid_t id_ = 0;
  std::optional<int> code_;
};

}  // namespace hansa::sites
