#include "hansa/sites/runner_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "hansa/base/error.h"
#include "hansa/base/system.h"

namespace hansa::sites {

RunnerProcess::RunnerProcess(const wire::RunnerSetup& setup, std::function<void()> on_wait)
    : setup_(setup.SerializeAsString()), on_wait_(std::move(on_wait)) {}

void RunnerProcess::allow(double seconds) {
  allowed_ = seconds;
  waited_ = {};
}

void RunnerProcess::check_time() const {
  if (waited_ + (Clock::now() - waiting_since_) <= std::chrono::duration<double>(allowed_)) return;
  throw Declined{fmt::format("the task ran past the site's limit of {:g} seconds", allowed_)};
}

void RunnerProcess::start() {
  const auto fail = [](int code) {
    throw Declined{"the site could not start its runner", std::strerror(code)};
  };
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail(errno);
  pipe_.emplace(ends[0], [this] {
    check_time();
    on_wait_();
  });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  std::array<std::string, 2> words = {"hansa", kRunnerCommand};
  const std::array<char*, 3> arguments = {words[0].data(), words[1].data(), nullptr};
  const int code = posix_spawn(&child_, own_program_link().c_str(), &actions, nullptr,
                               arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (code != 0) {
    child_ = 0;
    fail(code);
  }
  pipe_->send(setup_);
}

int RunnerProcess::reap() {
  int status = 0;
  if (child_ != 0) {
    kill(child_, SIGKILL);
    waitpid(std::exchange(child_, 0), &status, 0);
  }
  pipe_.reset();
  return status;
}

void RunnerProcess::stop() { reap(); }

void RunnerProcess::send(const wire::ToSite& message) {
  waiting_since_ = Clock::now();
  if (child_ == 0) start();
  const bool is_taken = pipe_->send(message.SerializeAsString());
  waited_ += Clock::now() - waiting_since_;
  // It has ended, and its last words say why.
  while (!is_taken) receive();
}

wire::FromRunner RunnerProcess::receive() {
  waiting_since_ = Clock::now();
  const std::optional<std::string> bytes = pipe_->receive();
  waited_ += Clock::now() - waiting_since_;
  wire::FromRunner answer;
  if (!bytes || !answer.ParseFromString(*bytes)) {
    const int status = reap();
    throw Declined{"the site's runner died, perhaps for want of memory",
                   WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                       : fmt::format("exit code {}", WEXITSTATUS(status))};
  }
  if (answer.message().has_refusal()) {
    const wire::Refusal& refusal = answer.message().refusal();
    throw Declined{refusal.reason(), answer.cause(), refusal.kind()};
  }
  return answer;
}

}  // namespace hansa::sites
