// Internal. What `hansa serve` does: an experiment whose clients are real sites.
#pragma once

#include <iosfwd>
#include <optional>

#include "hansa/program/run_experiment.h"
#include "hansa/rpc/address.h"
#include "hansa/rpc/identity.h"

namespace hansa::sites {

/// `top` is the top table of an experiment's file. Without an identity there is no TLS.
program::RunEnd serve(program::Setting top, const rpc::Address& address,
                      const std::optional<rpc::Identity>& identity,
                      const program::RunOptions& options, std::ostream& out,
                      std::ostream& warnings);

}  // namespace hansa::sites
