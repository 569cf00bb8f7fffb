// Internal. A call whose cohort is shared among ranks.
//
// Only rank 0 runs the server's routines, so nothing that they draw can differ between ranks. It
// sends out what each client stage uses, and at the end the result.
#pragma once

#include <functional>
#include <memory>

#include "hansa/runtime/call.h"

namespace hansa::internal {

struct Job;

/// What the ranks run for a computation: rank 0's form of it, which may have other constants.
struct AgreedProgram {
  /// Null until the first call.
  std::shared_ptr<const LoadedProgram> loaded;
  int64_t digest = 0;
};

using Loader = std::function<std::shared_ptr<const LoadedProgram>(const Expr&)>;

/// Together. `agreed` is kept from call to call of the same computation.
Value run_on_ranks(Job& job, const Expr& computation, const Loader& load, AgreedProgram& agreed,
                   Arguments& arguments, uint64_t random_key, ThreadPool& pool,
                   const CallOptions& options);

}  // namespace hansa::internal
