// Internal. What is added to a round once its function has returned: what the clients keep and
// report.
#pragma once

#include <optional>
#include <vector>

#include "hansa/learning/algorithm/cutter.h"
#include "hansa/learning/algorithm/session.h"

namespace hansa::algorithm::internal {

/// One field of a state.
struct Slot {
  std::string name;
  Symbols input, first, next;
};

/// A state of one field without a name is that field itself.
struct Slots {
  bool is_bare() const { return fields.size() == 1 && fields[0].name.empty(); }
  Symbols of(Symbols Slot::*part) const;

  std::vector<Slot> fields;
};

/// They stay as they were unless the round is `accepted`.
Slot slot_of(const Session& session, const Kept& field, const Symbol& accepted);
Slot started_slot(const Symbol& started, const Symbol& accepted);

/// Runs the definition's round. Throws if it maps no cohort, or drops local tensors.
void record_round(const SessionPtr& session, const Definition& definition);

/// At the server, from the clients' totals and whether each was rejected.
Traced training_metrics(const learning::Model& model, const learning::TrainingOptions& options,
                        const Traced& totals, const Traced& rejected);

class ClientEnding {
 public:
  /// With `is_measured`, the state tells whether the client has trained.
  ClientEnding(Session& session, bool is_measured);

  /// Of the clients' last piece.
  const Symbols& wanted() const { return wanted_; }
  const Slots& state() const { return state_; }
  bool has_state() const { return !state_.fields.empty(); }
  std::optional<Computation> initial_state() const;

  // These take what `wanted` became.

  /// `of_server` is what `ServerState::wanted` became.
  Traced measurements(const Traced& made, const Traced& of_server) const;
  /// Adds `client_state` and `clients` to a result, where there are such.
  void add_results(const Traced& made, std::vector<NamedTraced>& results) const;

 private:
  const Session& session_;
  Slots state_;
  Symbols wanted_;
};

}  // namespace hansa::algorithm::internal
