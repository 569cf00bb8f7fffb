// Internal. An algorithm's verdict on a round that it has run.
#pragma once

#include "hansa/base/error.h"

namespace hansa::program {

/// The round's result is dropped. The error tells of it, so a private run has spent the round.
class RefusedRound : public ValueError {
 public:
  using ValueError::ValueError;
};

}  // namespace hansa::program
