// Internal. What a site does when it is given work that it has done for a secure sum before.
//
// Two totals that share all results but one site's differ by that site's. So a result goes into a
// second sum only if the sites are the same, and then all of them must repeat theirs, which makes
// the total one that the coordinator already has. Otherwise the site trains on a resample, or,
// since a resample measures nothing, declines.
#pragma once

#include <functional>

#include "hansa/sites/ledger.h"
#include "hansa/sites/site_call.h"

namespace hansa::sites {

/// What may go into a secure sum.
struct Maskable {
  std::vector<Tensor> parcels;
  /// For the ledger, if they do.
  std::vector<std::string> hashes;
};

/// Gives the parcels of `call`, as it is then.
using RunStage = std::function<std::vector<Tensor>()>;

// `work` is the task's `work_digest`. These throw `Declined`.

/// `first_work` is that of the call's first stage. A later stage is the same work only if that is
/// the same too, since what it is sent and gives, such as a bound, may well repeat.
Maskable train_for_sum(const Ledger& ledger, const wire::Task& task, const std::string& own_work,
                       const std::string& first_work, SiteCall& call, const RunStage& run);
/// `examples` is an `examples_digest`.
Maskable measure_for_sum(const Ledger& ledger, const wire::Task& task, const std::string& work,
                         const std::string& examples, const RunStage& run);

std::string examples_digest(const data::Examples& examples);

}  // namespace hansa::sites
