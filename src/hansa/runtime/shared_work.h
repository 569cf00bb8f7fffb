// Internal. What the runtime hands to `Ranks`, and gets from them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/runtime/call.h"

namespace hansa::internal {

/// What the ranks run for a computation: rank 0's form of it, which may have other constants.
struct AgreedProgram {
  /// Null until the first call.
  std::shared_ptr<const LoadedProgram> loaded;
  int64_t digest = 0;
};

using Loader = std::function<std::shared_ptr<const LoadedProgram>(const Expr&)>;

/// A call whose cohort is shared among ranks.
struct SharedCall {
  const Expr& computation;
  Loader load;
  /// It is kept from call to call of the same computation.
  AgreedProgram& agreed;
  Arguments& arguments;
  uint64_t random_key;
  ThreadPool& pool;
  const CallOptions& options;
};

/// Which other rank has each client's state.
class StateDirectory {
 public:
  virtual ~StateDirectory() = default;

  /// Lets go of this rank's states, once the other ranks cannot be reading them.
  virtual void retire() = 0;

  /// Together: this rank has new states for `ids`. Once no rank reads the old ones, and before any
  /// reads the new, it calls `commit` with the clients whose new states are on other ranks.
  virtual void announce(
      const std::vector<std::string>& ids,
      const std::function<void(const std::vector<std::string>& lost)>& commit) = 0;

  /// Nothing unless another rank has it.
  virtual std::optional<std::vector<Tensor>> fetch(const std::string& id) const = 0;
  virtual void add_ids(std::vector<std::string>& ids) const = 0;
};

}  // namespace hansa::internal
