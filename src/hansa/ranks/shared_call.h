// Internal. A call whose cohort is shared among ranks.
//
// Only rank 0 runs the server's routines, so nothing that they draw can differ between ranks. It
// sends out what each client stage uses, and at the end the result.
#pragma once

#include "hansa/runtime/shared_work.h"

namespace hansa::internal {

struct Job;

/// Together.
Value run_on_ranks(Job& job, const SharedCall& shared);

}  // namespace hansa::internal
