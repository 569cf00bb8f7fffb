// Internal. A runner's messages from and to its site, which passes on those of the coordinator.
#pragma once

#include "hansa/sites/pieces.h"
#include "hansa/sites/pipe.h"
#include "hansa/sites/runner.pb.h"

namespace hansa::sites {

/// Each function throws `LinkLost` once the site has gone.
class RunnerLink {
 public:
  using TakePieces = std::function<void(const PieceSource& pieces)>;

  explicit RunnerLink(const Pipe& pipe) : pipe_(pipe) {}

  wire::ToSite receive() const;
  void send(const wire::FromRunner& message) const;

  /// Calls `take` for the pieces from `message` on, which must use up all before their end.
  void receive_tensors(wire::ToSite message, const TakePieces& take) const;

  /// That of the task at hand.
  wire::Program fetch_program() const;
  void fetch_assets(const std::vector<std::string>& hashes, const TakePieces& take) const;

 private:
  const Pipe& pipe_;
};

}  // namespace hansa::sites
