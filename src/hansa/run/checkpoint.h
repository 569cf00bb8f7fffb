// Internal. A run's checkpoints, and its count of the rounds that have spent privacy.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "hansa/formats/archive.h"
#include "hansa/run/journal.h"
#include "hansa/run/run_logs.h"
#include "hansa/run/run_record.h"
#include "hansa/runtime/client_state_store.h"

namespace hansa::program {

/// In the file, the clients' states follow it.
struct Checkpoint {
  int64_t rounds() const { return earlier.rounds + history.rounds(); }

  Identity identity;
  /// The rounds that follow those of `earlier`.
  History history;
  /// The rounds of a private run that count towards epsilon, replayed ones included.
  int64_t rounds_spent = 0;
  /// As `Rounds::state` gives it.
  Value state;
  JournalMark earlier;
  /// As `Rounds::weights` gives them; those that are in `state` take no room. Version 1 has none.
  std::optional<Value> weights;
};

bool is_checkpoint_name(std::string_view name);
/// By its ending, wherever it has been copied.
bool is_checkpoint_file(const std::filesystem::path& path);
/// Of a file that a run named.
int64_t round_of_checkpoint(const std::filesystem::path& file);
/// Whether or not it exists.
std::filesystem::path checkpoint_in(const std::filesystem::path& folder, int64_t round);
/// Those of the run whose files are in `folder`, newest first.
std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& folder);

/// `clients` may be null.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const ClientStateStore* clients);
/// Removes what a killed process had begun to write.
void remove_torn_checkpoints(const std::filesystem::path& folder);

/// Which checkpoints stay: so many of the newest, and that of one more round.
struct KeptCheckpoints {
  int64_t newest = 0;
  int64_t round = 0;
};
void prune_checkpoints(const std::filesystem::path& folder, const KeptCheckpoints& kept);
/// Gives the run in `to`, which goes on after `round`, those of `from` that are earlier and stay.
void carry_checkpoints(const std::filesystem::path& from, const std::filesystem::path& to,
                       int64_t round, const KeptCheckpoints& kept);

class CheckpointReader {
 public:
  /// Throws a `DamageError` if the file is damaged.
  explicit CheckpointReader(const std::filesystem::path& file);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  /// Call it once. The states pass through memory a few at a time.
  void read_clients(ClientStateStore& clients);
  /// In place of that.
  std::optional<Value> find_client(const std::string& id);

 private:
  ArchiveReader archive_;
  Checkpoint checkpoint_;
};

/// The ledger counts a round before any result of it is written, and so knows of rounds that the
/// newest checkpoint does not. It is not set if `folder` has none.
std::optional<int64_t> read_ledger(const std::filesystem::path& folder);
void write_ledger(const std::filesystem::path& folder, int64_t rounds_spent);

}  // namespace hansa::program
