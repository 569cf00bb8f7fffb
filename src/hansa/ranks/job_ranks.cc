#include "hansa/ranks/job_ranks.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <map>

#include "hansa/base/random.h"
#include "hansa/base/system.h"
#include "hansa/base/threads.h"
#include "hansa/base/version.h"
#include "hansa/formats/computation_format.h"
#include "hansa/ranks/directory.h"
#include "hansa/ranks/meeting.h"
#include "hansa/ranks/shared_assets.h"
#include "hansa/ranks/shared_call.h"

namespace hansa::internal {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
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

class JobRanks final : public Ranks {
 public:
  explicit JobRanks(const std::function<std::unique_ptr<Transport>()>& open);
  ~JobRanks() override { job_->post.close(); }

  int rank() const override { return job_->post.rank(); }
  int size() const override { return job_->post.size(); }
  Value broadcast(const Value& value) override;
  void together(const std::function<void()>& body) override;
  void leave() override { job_->post.close(); }
  int threads() const override { return threads_; }
  uint64_t next_key() override { return derive_key(key_, keys_drawn_++); }
  Assets share_assets(const Assets& assets) override;
  Value run(const SharedCall& call) override { return run_on_ranks(*job_, call); }
  std::unique_ptr<StateDirectory> make_directory(Post::Service read) const override {
    return std::make_unique<Directory>(job_, std::move(read));
  }

 private:
  std::shared_ptr<Job> job_;
  int threads_ = 1;
  uint64_t key_ = 0;
  std::atomic<uint64_t> keys_drawn_ = 0;
};

JobRanks::JobRanks(const std::function<std::unique_ptr<Transport>()>& open)
    : job_(std::make_shared<Job>(open)) {
  const Message verdict = Meeting::hold(*job_, [](Meeting& meeting) {
    const std::vector<Message> openings =
        meeting.open({.text = fmt::format("the start of Hansa {}", version()),
                      .numbers = allowed_cpus(),
                      .tensors = {Tensor::scalar(host_name())}});
    return Message{.numbers = count_sharers(openings), .tensors = {Tensor::scalar(fresh_key())}};
  });
  threads_ = std::max(available_cores() / static_cast<int>(verdict.numbers[job_->post.rank()]), 1);
  key_ = verdict.tensors[0].item<uint64_t>();
}

Value JobRanks::broadcast(const Value& value) {
  const Message verdict = Meeting::hold(*job_, [&](Meeting& meeting) {
    meeting.open({.text = "a broadcast"});
    if (!meeting.leads()) return Message();
    const Type type = type_of(value);
    return Message{.text = serialize_type(type), .tensors = flatten(value, type)};
  });
  return rank() == 0 ? value : unflatten(verdict.tensors, deserialize_type(verdict.text));
}

Assets JobRanks::share_assets(const Assets& assets) {
  Assets shared;
  Meeting::hold(*job_, [&](Meeting& meeting) {
    meeting.open({.text = "the sharing of a model"});
    shared = internal::share_assets(meeting, assets);
    meeting.open({.text = "the end of the sharing of a model"});
    return Message();
  });
  return shared;
}

void JobRanks::together(const std::function<void()>& body) {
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

}  // namespace

std::shared_ptr<Ranks> join_ranks(const std::function<std::unique_ptr<Transport>()>& open) {
  return std::make_shared<JobRanks>(open);
}

}  // namespace hansa::internal
