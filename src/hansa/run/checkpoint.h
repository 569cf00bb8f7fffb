// Internal. A run's checkpoints, and its count of the rounds that have spent privacy.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "hansa/formats/archive.h"
#include "hansa/run/run_logs.h"
#include "hansa/run/run_record.h"
#include "hansa/runtime/client_state_store.h"

namespace hansa::program {

/// In the file, the clients' states follow it.
struct Checkpoint {
  Identity identity;
  /// It also tells the number of rounds done.
  History history;
  /// The rounds of a private run that count towards epsilon, replayed ones included.
  int64_t rounds_spent = 0;
  /// As `Rounds::state` gives it.
  Value state;
};

bool is_checkpoint_name(std::string_view name);
/// Those of the run whose files are in `folder`, newest first.
std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& folder);

/// `clients` may be null.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const ClientStateStore* clients);
/// Removes all but the `keep` newest.
void prune_checkpoints(const std::filesystem::path& folder, int64_t keep);

class CheckpointReader {
 public:
  /// Throws a `DamageError` if the file is damaged.
  explicit CheckpointReader(const std::filesystem::path& file);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  /// Call it once. The states pass through memory a few at a time.
  void read_clients(ClientStateStore& clients);

 private:
  ArchiveReader archive_;
  Checkpoint checkpoint_;
};

/// The ledger counts a round before any result of it is written, and so knows of rounds that the
/// newest checkpoint does not. It is not set if `folder` has none.
std::optional<int64_t> read_ledger(const std::filesystem::path& folder);
void write_ledger(const std::filesystem::path& folder, int64_t rounds_spent);

}  // namespace hansa::program
