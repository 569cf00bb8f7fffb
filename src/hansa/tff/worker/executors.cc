#include "hansa/tff/worker/executors.h"

#include <set>

#include "hansa/base/random.h"
#include "hansa/rpc/connections.h"

namespace hansa::worker {

std::string Executor::add(Term term) {
  const std::lock_guard lock(mutex_);
  return terms_.emplace(std::to_string(++made_), std::move(term)).first->first;
}

Term Executor::at(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = terms_.find(id);
  if (found == terms_.end()) {
    throw ValueError("the executor has no value {:?}; was it disposed of?", id);
  }
  return found->second;
}

void Executor::dispose(const std::string& id) {
  const std::lock_guard lock(mutex_);
  terms_.erase(id);
}

std::string Executors::open(std::optional<int64_t> clients, const std::string& peer) {
  const std::lock_guard lock(mutex_);
  // Under the lock, or it might lack a connection that has just opened an executor.
  const std::set<std::string> connected = rpc::connected_peers();
  size_t of_peer = 1;
  entries_.remove_if([&](const Entry& entry) {
    return entry.peer == peer ? ++of_peer > kExecutorsPerConnection
                              : !connected.contains(entry.peer);
  });
  entries_.push_front({fmt::format("{:016x}{:016x}", fresh_key(), fresh_key()), peer,
                       std::make_shared<Executor>(clients)});
  return entries_.front().id;
}

std::shared_ptr<Executor> Executors::find(const std::string& id, const std::string& peer) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, id, &Entry::id);
  if (found == entries_.end()) return nullptr;
  found->peer = peer;
  entries_.splice(entries_.begin(), entries_, found);
  return found->executor;
}

void Executors::close(const std::string& id) {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([&](const Entry& entry) { return entry.id == id; });
}

}  // namespace hansa::worker
