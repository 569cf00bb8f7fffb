#include "cli/rpc/commands.h"

namespace hansa::cli {

void add_rpc_commands(CLI::App& app, char** /*argv*/) {
  add_serve(app);
  add_join(app);
  add_approve(app);
  add_certs(app);
  add_worker(app);
}

}  // namespace hansa::cli
