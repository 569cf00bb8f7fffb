#include "hansa/runtime/ranks.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>

#include "hansa/base/random.h"
#include "hansa/base/threads.h"
#include "hansa/base/version.h"
#include "hansa/formats/computation_format.h"
#include "hansa/runtime/ranks/meeting.h"

namespace hansa {
namespace {

using internal::Meeting;
using internal::Message;

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<int64_t> allowed_cpus() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  std::vector<int64_t> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

/// For each rank, the most ranks that may run on one of its CPUs.
std::vector<int64_t> count_sharers(const std::vector<Message>& openings) {
  std::map<std::string, std::map<int64_t, int64_t>> users;
  for (const Message& opening : openings) {
    auto& machine = users[opening.tensors[0].item<std::string>()];
    for (const int64_t cpu : opening.numbers) ++machine[cpu];
  }
  std::vector<int64_t> sharers;
  for (const Message& opening : openings) {
    auto& machine = users[opening.tensors[0].item<std::string>()];
    int64_t& most = sharers.emplace_back(1);
    for (const int64_t cpu : opening.numbers) most = std::max(most, machine[cpu]);
  }
  return sharers;
}

}  // namespace

Ranks::Ranks(const std::function<std::unique_ptr<internal::Transport>()>& open)
    : job_(std::make_shared<internal::Job>(open)) {
  const Message verdict = Meeting::hold(*job_, [](Meeting& meeting) {
    const std::vector<Message> openings =
        meeting.open({.text = fmt::format("the start of Hansa {}", version()),
                      .numbers = allowed_cpus(),
                      .tensors = {Tensor::scalar(host_name())}});
    return Message{.numbers = count_sharers(openings), .tensors = {Tensor::scalar(fresh_key())}};
  });
  threads_ = std::max(available_cores() / static_cast<int>(verdict.numbers[rank()]), 1);
  key_ = verdict.tensors[0].item<uint64_t>();
}

Ranks::~Ranks() { leave(); }

int Ranks::rank() const { return job_->post.rank(); }
int Ranks::size() const { return job_->post.size(); }
void Ranks::leave() { job_->post.close(); }
uint64_t Ranks::next_key() { return derive_key(key_, std::atomic_ref(keys_drawn_)++); }

Value Ranks::broadcast(const Value& value) {
  const Message verdict = Meeting::hold(*job_, [&](Meeting& meeting) {
    meeting.open({.text = "a broadcast"});
    if (!meeting.leads()) return Message();
    const Type type = type_of(value);
    return Message{.text = serialize_type(type), .tensors = flatten(value, type)};
  });
  return rank() == 0 ? value : unflatten(verdict.tensors, deserialize_type(verdict.text));
}

void Ranks::together(const std::function<void()>& body) {
  job_->has_failed = false;
  std::exception_ptr failure;
  try {
    body();
  } catch (...) {
    if (job_->has_failed) throw;
    failure = std::current_exception();
  }
  // A failure joins whichever meeting the others have come to, and ends it.
  Meeting::hold(*job_, [&](Meeting& meeting) {
    if (failure) std::rethrow_exception(failure);
    meeting.open({.text = "the end of its work"});
    return Message();
  });
}

}  // namespace hansa
