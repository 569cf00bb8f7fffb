// Internal. The coordinator's side of one attempt at a round: it has the sites run each client
// stage, and aggregates what they send.
#pragma once

#include "hansa/formats/asset.h"
#include "hansa/runtime/client_stage.h"
#include "hansa/sites/manifest.h"
#include "hansa/sites/serve_settings.h"
#include "hansa/sites/switchboard.h"

namespace hansa::sites {

/// A computation as sites are sent it.
struct Offer {
  Offer(const Computation& computation, const std::string& encoding);

  /// Sends a task or an inquiry, and then the program and its assets if the site wants them. Throws
  /// `Refused` unless the site accepts.
  void propose(const wire::ToSite& proposal, const Link& link, const Stream& stream) const;

  /// A serialized `wire::ToSite`.
  std::string message;
  std::string hash;
  /// Those that it names.
  Assets assets;
};

/// What all attempts of a run share.
struct Terms {
  Protection protection() const { return {masked, noise.has_value()}; }

  std::string run;
  bool masked = false;
  std::optional<NoiseSettings> noise;
  /// For each of a stage's three steps: to accept, to compute, and to send.
  double deadline = 0;
  /// If sites run clients of their own: this round's, which follow each broadcast. A task then
  /// lists no inputs.
  std::vector<Tensor> parameters;
};

/// Thrown through the runtime when a site fails. All that the attempt received is dropped.
struct Abandoned {
  Failures failures;
};

class Attempt : public internal::StageRunner {
 public:
  struct Member {
    LinkPtr link;
    /// As `wire::Task::state`.
    uint64_t state = 0;
  };

  /// `cohort` is in the order of the call's clients, and `offer` is of the call's computation. It
  /// refers to the first three arguments. `may_repeat` is as in a `wire::Task`.
  Attempt(Switchboard& switchboard, const Terms& terms, const Offer& offer, int64_t round,
          const std::vector<Member>& cohort, bool may_repeat = true);

  void run(const Computation& computation, size_t stage, const internal::StageSinks& sinks,
           internal::CallState& call, ThreadPool& pool, const CallOptions& options) override;

  uint64_t id() const { return id_; }
  /// The sites that trained on a resample of their examples.
  const std::set<std::string>& resampled() const { return resampled_; }

 private:
  class Stage;

  Switchboard& switchboard_;
  const Terms& terms_;
  const Offer& offer_;
  const int64_t round_;
  const uint64_t id_;
  bool may_repeat_;
  std::vector<LinkPtr> links_;
  std::vector<uint64_t> states_;
  std::set<std::string> resampled_;
};

/// The call's client inputs, as a task lists them. Throws a `ValueError` for one that a site cannot
/// supply.
std::vector<wire::Input> describe_inputs(const internal::CallState& call);

}  // namespace hansa::sites
