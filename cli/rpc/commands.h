// The subcommands of `hansa-rpc`. cli/forward.cc lists them too.
#pragma once

#include "cli/commands.h"

namespace hansa::cli {

void add_approve(CLI::App& app);
void add_certs(CLI::App& app);
void add_join(CLI::App& app);
void add_serve(CLI::App& app);
void add_worker(CLI::App& app);

}  // namespace hansa::cli
