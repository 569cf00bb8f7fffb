// Internal. What `hansa join` does: a site dials its coordinator, again and again if need be.
#pragma once

#include "hansa/program/settings/setting.h"
#include "hansa/rpc/address.h"
#include "hansa/sites/log.h"

namespace hansa::sites {

/// `top` is the top table of a site's file. It returns when the coordinator's run is finished, and
/// throws if the site is turned away, or has been without a link for longer than its patience. The
/// program must have `kRunnerCommand`, and ignore SIGPIPE.
void join_run(const rpc::Address& address, const program::Setting& top, int threads,
              const Console& console);

}  // namespace hansa::sites
