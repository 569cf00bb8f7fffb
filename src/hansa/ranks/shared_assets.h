// Internal. How ranks come by rank 0's assets.
#pragma once

#include "hansa/formats/asset.h"
#include "hansa/ranks/meeting.h"

namespace hansa::internal {

/// Together, in a meeting that is open. Gives rank 0's `assets` on all ranks. Only those that a
/// rank does not hold are sent to it.
Assets share_assets(Meeting& meeting, const Assets& assets);

}  // namespace hansa::internal
