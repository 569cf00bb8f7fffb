// Internal. Which other rank has each client's state. Every rank keeps the whole directory, and the
// states themselves move only when a client does.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "hansa/ranks/meeting.h"
#include "hansa/runtime/shared_work.h"

namespace hansa::internal {

class Directory final : public StateDirectory {
 public:
  /// `read` gives other ranks a state that this one has announced.
  Directory(std::shared_ptr<Job> job, Post::Service read);

  void retire() override;
  void announce(const std::vector<std::string>& ids,
                const std::function<void(const std::vector<std::string>& lost)>& commit) override;
  std::optional<std::vector<Tensor>> fetch(const std::string& id) const override;
  void add_ids(std::vector<std::string>& ids) const override;

 private:
  std::shared_ptr<Job> job_;
  int64_t service_;
  /// By rank.
  std::vector<int64_t> services_;
  std::unordered_map<std::string, int> holders_;
};

}  // namespace hansa::internal
