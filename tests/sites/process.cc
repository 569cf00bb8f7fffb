#include "tests/sites/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <thread>

#include "tests/support/files.h"

namespace hansa::sites {

bool eventually(const std::function<bool()>& is_done) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 90s;
  while (!is_done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

Process::Process(const Words& arguments, std::filesystem::path log) : log_(std::move(log)) {
  Words words = {HANSA_PROGRAM};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_.c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int fault = posix_spawn(&id_, HANSA_PROGRAM, &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (fault != 0) throw std::system_error(fault, std::generic_category(), HANSA_PROGRAM);
}

Process::~Process() {
  signal(SIGKILL);
  exit_code();
  if (testing::Test::HasFailure()) std::cout << "--- " << log_.filename() << '\n' << output();
}

std::string Process::output() const { return test::read_file(log_); }

bool Process::has_ended() {
  int status = 0;
  if (!code_ && waitpid(id_, &status, WNOHANG) == id_)
    code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return code_.has_value();
}

bool Process::says(const std::string& text) {
  const auto has_said = [&] { return output().find(text) != std::string::npos; };
  eventually([&] { return has_ended() || has_said(); });
  return has_said();
}

int Process::exit_code() {
  eventually([&] { return has_ended(); });
  return code_.value_or(-1);
}

void Process::signal(int number) const {
  if (!code_) kill(id_, number);
}

}  // namespace hansa::sites
