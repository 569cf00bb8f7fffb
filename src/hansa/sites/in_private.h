// Internal. Keeps the causes of a runner's errors from the coordinator.
#pragma once

#include <new>

#include "hansa/data/tokens.h"
#include "hansa/sites/runner_process.h"

namespace hansa::sites {

/// For work whose errors may quote the data, or the site's paths. The coordinator is told only
/// `reason`.
template <typename Work>
auto in_private(const char* reason, const Work& work,
                wire::Refusal::Kind kind = wire::Refusal::OTHER) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const data::internal::TokenError& error) {
    throw Declined{fmt::format("its data has {}; the site's own log has the example", error.kind),
                   error.what(), kind};
  } catch (const std::exception& error) {
    throw Declined{fmt::format("{}; the site's own log has the cause", reason), error.what(), kind};
  }
}

}  // namespace hansa::sites
