#include "hansa/ranks/directory.h"

#include "hansa/base/interrupt.h"

namespace hansa::internal {
namespace {

/// A commit that was stopped halfway would leave the states of two rounds.
class Uninterrupted {
 public:
  ~Uninterrupted() { Interruption::exchange(outer_); }

 private:
  Interruption* outer_ = Interruption::exchange(nullptr);
};

}  // namespace

Directory::Directory(std::shared_ptr<Job> job, Post::Service read)
    : job_(std::move(job)), service_(job_->post.offer(std::move(read))) {}

void Directory::retire() { job_->post.retire(service_); }

void Directory::announce(const std::vector<std::string>& ids,
                         const std::function<void(const std::vector<std::string>&)>& commit) {
  const Uninterrupted uninterrupted;
  constexpr const char* kPurpose = "a change of clients' states";
  const Message all = Meeting::hold(*job_, [&](Meeting& meeting) {
    Message verdict;
    for (const Message& opening : meeting.open(
             {.text = kPurpose, .numbers = {service_}, .tensors = {Tensor::vector(ids)}})) {
      verdict.numbers.push_back(opening.numbers[0]);
      verdict.tensors.push_back(opening.tensors[0]);
    }
    return verdict;
  });
  services_ = all.numbers;
  std::unordered_map<std::string_view, int> newest;
  for (int rank = 0; rank < std::ssize(all.tensors); ++rank) {
    for (const std::string& id : all.tensors[rank].values<std::string>()) newest.emplace(id, rank);
  }
  std::vector<std::string> lost;
  for (const auto& [id, rank] : newest) {
    if (rank == job_->post.rank()) {
      holders_.erase(std::string(id));
    } else {
      holders_[lost.emplace_back(id)] = rank;
    }
  }
  commit(lost);
  Meeting::hold(*job_, [&](Meeting& meeting) {
    meeting.open({.text = kPurpose});
    return Message();
  });
}

std::optional<std::vector<Tensor>> Directory::fetch(const std::string& id) const {
  const auto found = holders_.find(id);
  if (found == holders_.end()) return std::nullopt;
  return job_->post.ask(found->second, services_[found->second], id);
}

void Directory::add_ids(std::vector<std::string>& ids) const {
  for (const auto& [id, rank] : holders_) ids.push_back(id);
}

}  // namespace hansa::internal
