// `hansa join`, and the runner that it starts.
#include "hansa/cluster/sites/join.h"

#include <csignal>
#include <iostream>

#include "cli/rpc/commands.h"
#include "hansa/cluster/rpc/transport.h"
#include "hansa/cluster/sites/runner.h"
#include "hansa/cluster/sites/runner_process.h"
#include "hansa/program/settings_file.h"

namespace hansa::cli {
namespace {

struct Arguments {
  std::string address;
  std::string file;
  std::vector<std::string> overrides;
  int threads = 0;
};

/// A site's records are on disk at every moment, so any signal may end it.
void join_site(const Arguments& arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  // The site says in its own words why a link failed.
  rpc::route_grpc_log([](std::string_view /*message*/) {});
  const rpc::Address address = rpc::parse_address(arguments.address);
  sites::join_run(address, program::read_settings(arguments.file, arguments.overrides),
                  arguments.threads, [](const std::string& line) {
                    std::cout << line + '\n' << std::flush;
                  });
}

}  // namespace

void add_join(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("join", "Train on this site's data for a coordinator");
  command->add_option("address", arguments->address, "The coordinator")
      ->type_name("HOST:PORT")
      ->required();
  command->add_option("file", arguments->file, "The site's data and policy")
      ->type_name("SITE.toml")
      ->check(check_not_empty)
      ->required();
  add_overrides_option(*command, arguments->overrides);
  add_threads_option(*command, arguments->threads);
  command->callback([arguments] { join_site(*arguments); });

  // An empty group hides it.
  app.add_subcommand(sites::kRunnerCommand)->group("")->callback(sites::be_runner);
}

}  // namespace hansa::cli
