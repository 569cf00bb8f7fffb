// State that stays with each client from round to round, by id.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "hansa/runtime/runtime.h"

namespace hansa {

struct ClientStoreOptions {
  /// States beyond this many bytes are kept in a nameless file in `folder`.
  int64_t memory_bytes = int64_t{256} << 20;
  /// The system's temporary folder, if empty.
  std::filesystem::path folder;
};

/// A round passes `cohort` as an argument and `sink` in its `CallOptions`, and then commits. Worker
/// threads may call `get` and `stage` at once, but not during `commit` or `discard`.
///
/// The space of a replaced state is used again, so the store holds at most one state per client and
/// one per member of a cohort. After a fork, parent and child each have a store of their own, and
/// the states that the child was born with take space until it ends.
class ClientStateStore {
 public:
  /// `initial` is the state of a client that has none yet. It is made of numeric and boolean
  /// tensors, and every state has its type.
  explicit ClientStateStore(Value initial, const ClientStoreOptions& options = {});
  ~ClientStateStore();
  ClientStateStore(const ClientStateStore&) = delete;
  ClientStateStore& operator=(const ClientStateStore&) = delete;

  const Type& type() const;
  Value get(const std::string& id) const;
  /// A value of type `{C}@CLIENTS` that gets each state when its client's turn comes.
  Value cohort(std::vector<std::string> ids) const;

  /// A staged state is not seen until `commit`, so a round that fails changes nothing. Throws a
  /// `TypeError` for a state of another type, and a `FileError` if the disk is full.
  void stage(const std::string& id, const Value& state);
  /// Stages what it is given.
  Sink sink();
  void commit();
  void discard();

  /// Together (see `Ranks`), and once. It makes one store of those that the ranks have. From then
  /// on `commit` is called together, and a state stays on the rank that staged it, from where `get`
  /// fetches it. Of several states for one client, the lowest rank's is kept.
  void spread(const Ranks& ranks);

  /// The clients that have a committed state, sorted.
  std::vector<std::string> ids() const;
  /// The size of this process's file, which is zero until memory is full.
  int64_t bytes_on_disk() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hansa
