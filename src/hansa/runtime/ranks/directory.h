// Internal. Which other rank has each client's state. Every rank keeps the whole directory, and the
// states themselves move only when a client does.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "hansa/runtime/ranks/meeting.h"

namespace hansa::internal {

class Directory {
 public:
  /// `read` gives other ranks a state that this one has announced.
  Directory(std::shared_ptr<Job> job, Post::Service read);
  /// Lets go of `read`, once the other ranks cannot be using it.
  void retire();

  /// Together: this rank has new states for `ids`. Once no rank reads the old ones, and before any
  /// reads the new, it calls `commit` with the clients whose new states are on other ranks.
  void announce(const std::vector<std::string>& ids,
                const std::function<void(const std::vector<std::string>& lost)>& commit);

  /// Nothing unless another rank has it.
  std::optional<std::vector<Tensor>> fetch(const std::string& id) const;
  void add_ids(std::vector<std::string>& ids) const;

 private:
  std::shared_ptr<Job> job_;
  int64_t service_;
  /// By rank.
  std::vector<int64_t> services_;
  std::unordered_map<std::string, int> holders_;
};

}  // namespace hansa::internal
